"""`plimsoll rightsize -o patch`"""

from collections.abc import Iterable

import yaml

from extender.commands.rightsize.output import details, summary
from extender.commands.rightsize.patches.objects import Json
from extender.commands.rightsize.results import Rightsizing
from extender.logs import printable


def as_yaml(result: Rightsizing, patches: Iterable[Json]) -> str:
    """Changes without a patch are named in comments, so that they are not lost."""
    lines = [
        summary.headline(result),
        *(
            f"{change.workload} ({change.container}) has no patch: {change.no_patch}."
            for change in result.changes
            if change.no_patch
        ),
        *details.warnings(result),
    ]
    return as_comments(lines) + yaml.safe_dump_all(patches, sort_keys=False)


def as_comments(lines: Iterable[str]) -> str:
    return "".join(f"# {printable(line)}\n" for line in lines)
