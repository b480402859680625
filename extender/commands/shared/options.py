"""Flags and value types that several commands share."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import click
import msgspec
from rich.console import Console
from rich.progress import track

from extender import logs
from extender.model.disruption.autoscalers import AutoscalerFlags
from extender.model.errors import BadInputError, PlimsollError
from extender.scheduler.scoring.policy import Policy, Strategy
from extender.server.listening import Tls

_Command = TypeVar("_Command", bound=Callable[..., Any])
_Item = TypeVar("_Item")
_Decorator = Callable[[_Command], _Command]

FILE = click.Path(path_type=Path, readable=False)


def option(flag: str, *aliases: str, **settings: Any) -> Callable[[_Command], _Command]:
    """A click option that also reads a PLIMSOLL_ environment variable. Its help shows the default."""
    variable = "PLIMSOLL_" + flag.split("/")[0].removeprefix("--").replace("-", "_").upper()
    settings.setdefault("show_default", True)
    return click.option(flag, *aliases, envvar=variable, show_envvar=True, **settings)


def together(*decorators: _Decorator[Any]) -> Callable[[_Command], _Command]:
    """Combine several options into one decorator, keeping their order in the help."""

    def decorate(command: _Command) -> _Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def parsed_by(
    parse: Callable[[str], object],
) -> Callable[[click.Context, click.Parameter, str | None], object]:
    """A callback that reports a BadInputError as click reports any bad value."""

    def callback(_context: click.Context, _parameter: click.Parameter, text: str | None) -> object:
        try:
            return None if text is None else parse(text)
        except BadInputError as error:
            raise click.BadParameter(str(error)) from None

    return callback


def parse_share(text: str) -> float:
    """Parse 85%, 85 or 0.85 as 0.85. Without a percent sign, a number up to 1 is a fraction."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(%?)", text.strip())
    if not match or float(match[1]) > 100:
        raise BadInputError(f"{text!r} is not a percentage from 0 to 100, such as 85%")
    number, percent_sign = float(match[1]), match[2]
    return number / 100 if percent_sign or number > 1 else number


def parse_resources(text: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(text.replace(",", " ").split()))
    # An empty list is rejected as an empty name.
    for name in names or ("",):
        if not re.fullmatch(r"cpu|memory|pods|ephemeral-storage|hugepages-\w+|[a-z0-9.-]+/[\w.-]+", name):
            raise BadInputError(f"{name!r} is not a resource, such as cpu, memory or nvidia.com/gpu")
    return names


def parse_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", text):
        raise BadInputError(f"{text!r} is not a name of lower-case letters, digits, '-' and '.'")
    return text


def parse_label_key(text: str) -> str:
    if not re.fullmatch(r"([a-z0-9.-]{1,253}/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", text, re.ASCII):
        raise BadInputError(f"{text!r} is not the key of a label, such as karpenter.sh/nodepool")
    return text


def parse_lease(text: str) -> tuple[str, str]:
    namespace, slash, name = text.partition("/")
    if not slash:
        raise BadInputError(f"{text!r} is not NAMESPACE/NAME, such as kube-system/kube-scheduler")
    return parse_name(namespace), parse_name(name)


def parse_url(text: str) -> str:
    try:
        url = urlsplit(text.strip())
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"[\s?#]", text.strip()):
        raise BadInputError(f"{text!r} is not a URL, such as http://127.0.0.1:8888")
    return text.strip().rstrip("/")


policy_options = together(
    option(
        "--strategy",
        type=click.Choice([strategy.value for strategy in Strategy]),
        default=Policy.strategy.value,
        help="Where neither a pod's annotation nor its pool's label plimsoll/strategy names one.",
    ),
    option(
        "--pool-label",
        metavar="LABEL",
        show_default="the provider's",
        callback=parsed_by(parse_label_key),
        help="The node label whose value names a node's pool.",
    ),
    option(
        "--resources",
        default=",".join(Policy.resources),
        metavar="LIST",
        callback=parsed_by(parse_resources),
        help="The resources to level.",
    ),
    option(
        "--ceiling",
        default=f"{Policy.ceiling:.0%}",
        metavar="PERCENT",
        callback=parsed_by(parse_share),
        help="A node that would be fuller than this comes last.",
    ),
    option(
        "--max-shared-cores",
        type=click.IntRange(0),
        metavar="N",
        show_default="no cap",
        help="How many of a node's cores pinned pods may share at once.",
    ),
    option(
        "--skip-nodes-with-local-storage",
        type=bool,
        default="true",
        metavar="true|false",
        help="As Cluster Autoscaler runs. With false, a hostPath or emptyDir keeps no node.",
    ),
    option(
        "--skip-nodes-with-system-pods",
        type=bool,
        default="true",
        metavar="true|false",
        help="As Cluster Autoscaler runs. With false, kube-system's pods are like any others.",
    ),
)


def policy_from(flags: dict[str, Any]) -> Policy:
    return Policy(
        Strategy(flags["strategy"]),
        flags["resources"],
        flags["ceiling"],
        flags["max_shared_cores"],
        flags["pool_label"],
        autoscaler_flags=AutoscalerFlags(
            flags["skip_nodes_with_local_storage"], flags["skip_nodes_with_system_pods"]
        ),
    )


pool_option = option("--pool", metavar="NAME", show_default="all", help="Only the nodes of this pool.")


url_option = option(
    "--url",
    default="http://127.0.0.1:8888",
    metavar="URL",
    callback=parsed_by(parse_url),
    help="Where Plimsoll listens.",
)

output_option = option(
    "--output", "-o", type=click.Choice(["text", "json"]), default="text", help="The format."
)

client_tls_options = together(
    option("--ca-file", type=FILE, metavar="FILE", help="For https: the CA of Plimsoll's certificate."),
    option("--client-cert-file", type=FILE, metavar="FILE", help="For https: the caller's certificate."),
    option("--client-key-file", type=FILE, metavar="FILE", help="For https: its private key."),
)


def client_tls(
    url: str, ca_file: Path | None, client_cert_file: Path | None, client_key_file: Path | None
) -> Tls | None:
    """The TLS files for calling Plimsoll at `url`, or None for http.

    https needs all three: Plimsoll requires a client certificate, and kube-scheduler verifies nothing without
    a CA.
    """
    if url.startswith("https:") and ca_file and client_cert_file and client_key_file:
        return Tls(client_cert_file, client_key_file, ca_file)
    if url.startswith("https:") or ca_file or client_cert_file or client_key_file:
        raise PlimsollError(
            "an https URL goes with all of --ca-file, --client-cert-file and --client-key-file"
        )
    return None


log_format_option = option(
    "--log-format", type=click.Choice(list(logs.FORMATTERS)), default="text", help="One line an event."
)


def with_progress(description: str, items: Sequence[_Item]) -> Iterable[_Item]:
    """Show a bar on standard error, if that is a terminal, until the work is done."""
    console = Console(stderr=True)
    return track(
        items,
        description,
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )


def show(output: str, result: object, as_text: Callable[[Console], None]) -> None:
    """Print a command's result in the format that `--output` asks for."""
    if output == "json":
        click.echo(msgspec.json.format(msgspec.json.encode(result)))
    else:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        as_text(Console(highlight=False))
