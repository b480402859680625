"""Flags and value types that several commands share."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import click

from extender import logs
from extender.commands.shared.help import GroupedOption
from extender.model.errors import BadInputError, PlimsollError
from extender.server.listening import Tls

_Command = TypeVar("_Command", bound=Callable[..., Any])
_Decorator = Callable[[_Command], _Command]

FILE = click.Path(path_type=Path, readable=False)


def option(flag: str, *aliases: str, **settings: Any) -> Callable[[_Command], _Command]:
    """A click option that also reads a PLIMSOLL_ environment variable.

    The help shows its default, and lists it under `heading` if that is among the settings.
    """
    variable = "PLIMSOLL_" + flag.split("/")[0].removeprefix("--").replace("-", "_").upper()
    settings.setdefault("show_default", True)
    return click.option(flag, *aliases, cls=GroupedOption, envvar=variable, show_envvar=True, **settings)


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


pool_option = option(
    "--pool", metavar="NAME", show_default="all", help="Look only at the nodes of this node pool."
)


url_option = option(
    "--url",
    default="http://127.0.0.1:8888",
    metavar="URL",
    callback=parsed_by(parse_url),
    help="The address at which `plimsoll serve` listens.",
)

_tls_option = partial(option, heading="Client TLS", type=FILE, metavar="FILE")

client_tls_options = together(
    _tls_option("--ca-file", help="The CA of Plimsoll's certificate. An https --url needs all three files."),
    _tls_option("--client-cert-file", help="The certificate to present to Plimsoll."),
    _tls_option("--client-key-file", help="The private key of that certificate."),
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
    "--log-format",
    type=click.Choice(list(logs.FORMATTERS)),
    default="text",
    help="The format of the log, which goes to standard error.",
)
