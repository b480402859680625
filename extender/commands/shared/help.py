"""The layout of a subcommand's `--help`: its own flags, then shared flags under headings, then examples."""

from collections.abc import Callable, Iterable
from typing import Any

import click

from extender.commands.shared.given_flags import RememberedOption

OWN_FLAGS = "Options"
"""The heading of the flags that are in no group. It comes first."""

_NO_BREAK = "\N{NON-BREAKING HYPHEN}"
_VARIABLE_RULE = "Any flag can be set by an environment variable: --some-flag is PLIMSOLL_SOME_FLAG."


class GroupedOption(RememberedOption):
    """An option that the help lists under a heading."""

    def __init__(self, *arguments: Any, heading: str = OWN_FLAGS, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.heading = heading

    def get_help_extra(self, ctx: click.Context) -> click.types.OptionHelpExtra:
        extra = super().get_help_extra(ctx)
        # The help gives the rule for variables once. An error still names the flag's variable.
        extra.pop("envvars", None)
        # An error gives the range too, and "x>=0" says little in the help.
        extra.pop("range", None)
        if isinstance(self.show_default, str):
            # click would put it in parentheses, within the brackets.
            extra["default"] = self.show_default
        return extra


class _UnbrokenNames(click.HelpFormatter):
    """A formatter that never wraps a line inside a name such as kube-scheduler or --hot-for.

    click breaks lines at hyphens, and has no setting for it, so they are hidden from it until the end.
    """

    def write_text(self, text: str) -> None:
        super().write_text(text.replace("-", _NO_BREAK))

    def write_dl(self, rows: Iterable[tuple[str, str]], col_max: int = 26, col_spacing: int = 2) -> None:
        super().write_dl([(flag, text.replace("-", _NO_BREAK)) for flag, text in rows], col_max, col_spacing)

    def getvalue(self) -> str:
        return super().getvalue().replace(_NO_BREAK, "-")


class _Context(click.Context):
    formatter_class = _UnbrokenNames


class GroupedCommand(click.Command):
    """A command whose help groups its flags, and ends with examples."""

    context_class = _Context

    def __init__(self, *arguments: Any, examples: tuple[str, ...], **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.examples = examples

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        rows: dict[str, list[tuple[str, str]]] = {OWN_FLAGS: []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                rows.setdefault(getattr(parameter, "heading", OWN_FLAGS), []).append(row)
        for heading, group in rows.items():
            with formatter.section(heading):
                formatter.write_dl(group)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write_paragraph()
        formatter.write_text(_VARIABLE_RULE)
        with formatter.section("Examples"):
            for example in self.examples:
                # Not wrapped, so that it can be pasted.
                formatter.write(f"  {example}\n")


def command(*examples: str) -> Callable[[Callable[..., Any]], GroupedCommand]:
    """Declare a subcommand, with the command lines that end its help."""
    return click.command(cls=GroupedCommand, examples=examples)
