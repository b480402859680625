"""The strategies by which nodes are chosen."""

from enum import StrEnum


class Strategy(StrEnum):
    """How nodes are chosen.

    The flag sets the default, and a pool's label or a pod's annotation overrides it.
    """

    LEVEL = "level"
    """Keep the nodes equally loaded."""
    SHRINK = "shrink"
    """Level, but use spare nodes last, so that an autoscaler can remove them."""
    PACK = "pack"
    """Fill the most requested node first."""
    NONE = "none"
    """Leave the choice to the default scheduler."""

    @property
    def frees_nodes(self) -> bool:
        return self in (Strategy.SHRINK, Strategy.PACK)
