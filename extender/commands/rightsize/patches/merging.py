"""Combines new advice for one object with the patch and the undo that an earlier run wrote.

A kustomization applies a patch to the original manifest every time. So a patch keeps whatever was applied,
and its undo goes back to the values from before the first run.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from extender.commands.rightsize.patches.objects import Values
from extender.model.quantity import Quantity, nano_units

_MOST_REMEMBERED = 10


@dataclass(frozen=True)
class PatchAndUndo:
    """What the folder holds for one object."""

    patch: Values = field(default_factory=dict)
    undo: Values = field(default_factory=dict)
    advised: Mapping[str, Sequence[Quantity | None]] = field(default_factory=dict)
    """The values that runs have advised for each field, oldest first. They tell a patch from other edits."""

    def was_advised(self, name: str, value: Quantity | None) -> bool:
        return any(_equal(value, advised) for advised in self.advised.get(name, ()))

    def is_original(self, name: str, value: Quantity | None) -> bool:
        return name in self.undo and _equal(value, self.undo[name])

    def without_restated(self) -> "PatchAndUndo":
        """Without the fields that the files only repeat."""
        undo = {name: value for name, value in self.undo.items() if name in self.advised}
        patch = {
            name: value
            for name, value in self.patch.items()
            if self.was_advised(name, value) or (name in undo and not self.is_original(name, value))
        }
        return PatchAndUndo(patch, undo, self.advised)

    def is_applied(self, current: Values) -> bool:
        """Whether the patch sets any of these fields, and each has the value that it sets."""
        names = current.keys() & self.patch.keys()
        return bool(names) and all(_equal(current[name], self.patch[name]) for name in names)

    def is_pending(self, current: Values) -> bool:
        """Whether any of these fields still has a value that the patch is meant to replace."""
        return any(
            not _equal(current[name], self.patch[name])
            and (self.is_original(name, current[name]) or self.was_advised(name, current[name]))
            for name in current.keys() & self.patch.keys()
        )


def merged(earlier: PatchAndUndo, current: Values, advice: Values) -> PatchAndUndo:
    """The patch and the undo for an object that has the values `current`."""
    patch, undo, advised = {}, {}, {}
    is_partly_applied = any(earlier.was_advised(name, value) for name, value in current.items())
    for name, value in current.items():
        if name not in advice and name not in earlier.advised:
            continue
        is_applied = earlier.was_advised(name, value)
        # Someone set a value of their own, either before the patch was applied or after.
        is_edited = name in earlier.patch and not is_applied and not earlier.is_original(name, value)
        if name in advice:
            patch[name] = advice[name]
        elif is_applied or is_edited:
            # The API server rewrites 1000m as 1, which is no reason to change a file.
            is_same = name in earlier.patch and _equal(value, earlier.patch[name])
            patch[name] = earlier.patch[name] if is_same else value
        # A field that leaves the patch stays in the undo, as a snapshot may be from before it was applied.
        keeps_undo = is_applied or (is_edited and (is_partly_applied or name not in advice))
        undo[name] = earlier.undo.get(name, value) if keeps_undo else value
        advised[name] = list(earlier.advised.get(name, ()))
        if name in advice and not earlier.was_advised(name, advice[name]):
            advised[name] = _most_recent([*advised[name], advice[name]], value)
    return PatchAndUndo(patch, undo, advised)


def _most_recent(values: list[Quantity | None], in_use: Quantity | None) -> list[Quantity | None]:
    older, recent = values[:-_MOST_REMEMBERED], values[-_MOST_REMEMBERED:]
    return [*(value for value in older if _equal(value, in_use)), *recent]


def _equal(one: Quantity | None, other: Quantity | None) -> bool:
    if one is None or other is None:
        return one is other
    return nano_units(one) == nano_units(other)
