"""The flags that the running command was given, without their secrets, for a command that it suggests."""

from typing import Any, NamedTuple
from urllib.parse import urlsplit

import click
from click.core import ParameterSource

SECRET = "SECRET"
# These choose a tenant, which is no credential. Any other header may hold one.
_TENANT_HEADERS = ("x-scope-orgid", "thanos-tenant")
_TYPED_VALUES = "plimsoll.typed_values"


class GivenFlag(NamedTuple):
    """One use of a flag, such as `--ceiling 60%`."""

    name: str
    value: str | None
    """None for a flag that takes no value."""
    is_in_environment: bool = False

    def arguments(self) -> list[str]:
        """The flag as words of a command, with SECRET in place of a password or a header's value."""
        if self.value is None:
            return [self.name]
        shown = _masked(self.name, self.value)
        # The variable still holds the secret, and the flag would override it.
        return [] if self.is_in_environment and shown != self.value else [self.name, shown]


class RememberedOption(click.Option):
    """An option that keeps its value as it was before its callback parsed it."""

    def type_cast_value(self, ctx: click.Context, value: Any) -> Any:
        value = super().type_cast_value(ctx, value)
        ctx.meta.setdefault(_TYPED_VALUES, {})[self.name] = value
        return value


def given_flags(context: click.Context) -> list[GivenFlag]:
    """The flags that were typed or set by a variable, in the order of the help."""
    flags = []
    for parameter in context.command.params:
        source = context.get_parameter_source(parameter.name or "")
        is_in_environment = source is ParameterSource.ENVIRONMENT
        if isinstance(parameter, RememberedOption) and (
            is_in_environment or source is ParameterSource.COMMANDLINE
        ):
            name, value = parameter.opts[0], context.meta[_TYPED_VALUES][parameter.name]
            if parameter.is_flag:
                flags += [GivenFlag(name, None)] if value else []
                continue
            for item in value if parameter.multiple else [value]:
                text = str(item).lower() if isinstance(item, bool) else str(item)
                flags.append(GivenFlag(name, text, is_in_environment))
    return flags


def _masked(flag: str, value: str) -> str:
    if flag == "--prometheus-header":
        header = value.partition(":")[0].strip()
        return value if header.lower() in _TENANT_HEADERS else f"{header}: {SECRET}"
    if flag == "--prometheus-url":
        url = urlsplit(value.strip())
        if "@" in url.netloc:
            return url._replace(netloc=f"{SECRET}@{url.netloc.rpartition('@')[2]}").geturl()
    return value
