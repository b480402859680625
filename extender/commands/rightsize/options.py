"""The flags that shape the advice and its bill. `report` takes them too, so that both give one answer."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import click

from extender import logs
from extender.commands.rightsize.bill.shapes import NodeType
from extender.commands.rightsize.settings import AdviceSettings
from extender.commands.shared.options import option, parsed_by, together
from extender.model.errors import BadInputError
from extender.model.quantity import CPU, MEMORY, nano_units, round_up
from extender.snapshot.snapshot import Snapshot

_NUMBER = r"(?:[0-9]{1,9}\.?[0-9]*|\.[0-9]+)"
_MIB = 2**20


def _amount(resource: str, text: str) -> int:
    """A Kubernetes quantity in millicores or bytes."""
    return round_up({resource: nano_units(text)})[resource]


def _parse_percentile(text: str) -> float:
    if not (match := re.fullmatch(rf"p?({_NUMBER})%?", text.strip())):
        raise BadInputError(f"{text!r} is not a percentile, such as 99")
    return float(match[1])


def _parse_headroom(text: str) -> float:
    """Parse 15%, 15 or 0.15 as 0.15. A bare 1.15 is refused, since it may be meant as a factor."""
    match = re.fullmatch(rf"({_NUMBER}) ?(%?)", text.strip())
    if not match or (not match[2] and 1 <= float(match[1]) <= 2):
        raise BadInputError(f"{text!r} is not a percentage to add to the use, such as 15%")
    number = float(match[1])
    return number / 100 if match[2] or number > 1 else number


def _parse_least_memory(text: str) -> int:
    if 0 < (amount := _amount(MEMORY, text)) < _MIB:
        raise BadInputError(f"{text!r} is under 1Mi; give it a unit, such as 64Mi")
    return amount


def _parse_node_type(text: str) -> NodeType:
    match = re.fullmatch(rf"([\w.-]+)=({_NUMBER}), ?([^,]+), ?({_NUMBER})", text.strip(), re.ASCII)
    if not match:
        raise BadInputError(f"{text!r} is not NAME=CORES,MEMORY,PRICE, such as r7i.2xlarge=8,64Gi,0.53")
    cores, memory, price = float(match[2]), _amount(MEMORY, match[3]), float(match[4])
    if memory < 256 * _MIB:
        raise BadInputError(f"{match[1]} has under 256Mi of memory; give it a unit, such as 64Gi")
    return NodeType(match[1], cores, memory, price)


def _parse_node_types(
    _context: click.Context, _parameter: click.Parameter, texts: Sequence[str]
) -> list[NodeType]:
    try:
        node_types = [_parse_node_type(text) for text in texts]
    except BadInputError as error:
        raise click.BadParameter(str(error)) from None
    if len({node_type.name for node_type in node_types}) < len(node_types):
        raise click.BadParameter("two node types have the same name")
    return node_types


_OPTIONS: dict[str, dict[str, Any]] = {
    "--cpu-percentile": {
        "default": f"{AdviceSettings.cpu_percentile:g}",
        "metavar": "N",
        "callback": parsed_by(_parse_percentile),
        "help": "The percentile of CPU usage that a new request covers, from 50 to 100.",
    },
    "--memory-percentile": {
        "default": f"{AdviceSettings.memory_percentile:g}",
        "metavar": "N",
        "callback": parsed_by(_parse_percentile),
        "help": "The percentile of memory usage that a lowered request covers. 100 is the maximum.",
    },
    "--headroom": {
        "default": f"{AdviceSettings.headroom:.0%}",
        "metavar": "PERCENT",
        "callback": parsed_by(_parse_headroom),
        "help": "The margin that a new request adds to that usage.",
    },
    "--min-cpu": {
        "default": f"{AdviceSettings.min_cpu}m",
        "metavar": "QUANTITY",
        "callback": parsed_by(lambda text: _amount(CPU, text)),
        "help": "Never lower a CPU request below this.",
    },
    "--min-memory": {
        "default": str(AdviceSettings.min_memory),
        "metavar": "QUANTITY",
        "callback": parsed_by(_parse_least_memory),
        "help": "Never lower a memory request below this, such as 64Mi.",
    },
    "--only": {
        "type": click.Choice([CPU, MEMORY]),
        "show_default": "both",
        "help": "Change only this resource's requests.",
    },
    "--exclude": {
        "multiple": True,
        "metavar": "NAMESPACE[/NAME]",
        "help": "Leave these workloads' requests alone. * matches any text. Repeatable.",
    },
    "--with-limits": {
        "is_flag": True,
        "help": "Where a memory request equals its limit, change both.",
    },
    "--node-type": {
        "multiple": True,
        "metavar": "NAME=CORES,MEMORY,PRICE",
        "callback": _parse_node_types,
        "help": "An instance type to compare, and its hourly price: r7i.2xlarge=8,64Gi,0.53. Repeatable.",
    },
}
ADVICE_FLAGS = tuple(_OPTIONS)
advice_options = together(
    *(option(flag, heading="Right-sizing", **settings) for flag, settings in _OPTIONS.items())
)


def advice_settings_from(flags: dict[str, Any]) -> AdviceSettings:
    try:
        return AdviceSettings(
            cpu_percentile=flags["cpu_percentile"],
            memory_percentile=flags["memory_percentile"],
            headroom=flags["headroom"],
            min_cpu=flags["min_cpu"],
            min_memory=flags["min_memory"],
            only=flags["only"],
            exclude=_items(flags["exclude"]),
            namespaces=_items(flags.get("namespace", ())),
            workloads=_items(flags.get("workload", ())),
            with_limits=flags["with_limits"],
        )
    except BadInputError as error:
        raise click.UsageError(str(error)) from None


def check_workload_names(snapshot: Snapshot, settings: AdviceSettings) -> None:
    """Refuse an unknown namespace or workload, and warn of an --exclude that matches nothing.

    That is no error, since one list of exclusions may serve several clusters.
    """
    owners = [owner.split("/", 2) for owner in {pod.top_owner for pod in snapshot.pods}]
    if unknown := sorted(set(settings.namespaces) - {namespace for namespace, _, _ in owners}):
        raise BadInputError(f"there is no pod in the namespace {unknown[0]!r}")
    for workload in settings.workloads:
        named = AdviceSettings(workloads=(workload,))
        if not any(named.selects("/".join(owner)) for owner in owners):
            raise BadInputError(f"there is no pod of the workload {workload!r}")
    for pattern in settings.exclude:
        alone = AdviceSettings(exclude=(pattern,))
        if not any(alone.excludes(namespace, name) for namespace, _, name in owners):
            logs.warning("--exclude matches no workload", pattern=pattern)


def _items(lists: Iterable[str]) -> tuple[str, ...]:
    """The items of a flag that may be repeated, and may hold a list."""
    return tuple(",".join(lists).replace(",", " ").split())
