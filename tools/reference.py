"""Write the tables of flags in docs/configuration.md, from the commands themselves."""

import re
from collections import defaultdict
from pathlib import Path

import click

from extender.commands import SUBCOMMANDS
from extender.commands.shared.help import OWN_FLAGS, GroupedOption

PATH = Path(__file__).parent.parent / "docs" / "configuration.md"

_TABLES = re.compile(r"(<!-- make generate -->\n).*?(<!-- end -->)", re.DOTALL)


def _with_default(option: GroupedOption, context: click.Context) -> str:
    """The flag, with its default if that is a value. One that is described in words is left to the help."""
    flag = "/".join([*option.opts, *option.secondary_opts])
    default = option.get_help_extra(context).get("default")
    if default and not option.is_flag and not isinstance(option.show_default, str):
        return f"`{flag}={default}`"
    return f"`{flag}`"


def flag_tables() -> str:
    """A table of each command's own flags, and one of the groups that several commands share."""
    commands_with: dict[tuple[str, str], list[str]] = defaultdict(list)
    flags_of: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for name, subcommand in SUBCOMMANDS.items():
        command = subcommand.load()
        for option in command.params:
            if isinstance(option, GroupedOption):
                entry = (option.heading, _with_default(option, click.Context(command)))
                commands_with[entry].append(name)
                flags_of[name].append(entry)

    shared: dict[tuple[str, str], list[str]] = defaultdict(list)
    for (heading, flag), names in commands_with.items():
        if heading != OWN_FLAGS and len(names) > 1:
            shared[heading, ", ".join(f"`{name}`" for name in names)].append(flag)

    lines = ["| Command | Its own flags |", "|---|---|"]
    for name, entries in flags_of.items():
        own = [
            flag
            for heading, flag in entries
            if heading == OWN_FLAGS or commands_with[heading, flag] == [name]
        ]
        if own:
            lines.append(f"| `{name}` | {', '.join(own)} |")
    lines += ["", "| Group | Commands | Flags |", "|---|---|---|"]
    lines += [
        f"| {heading} | {names} | {', '.join(flags)} |" for (heading, names), flags in sorted(shared.items())
    ]
    return "\n".join(lines)


def generate() -> str:
    """The page, with its tables of flags brought up to date."""
    return _TABLES.sub(lambda match: f"{match[1]}\n{flag_tables()}\n\n{match[2]}", PATH.read_text())


if __name__ == "__main__":
    PATH.write_text(generate())
