"""docs/configuration.md names everything in the public interface."""

import pkgutil
import re

import msgspec
import pytest
import yaml

from extender.commands import SUBCOMMANDS
from tests.world import ROOT
from tools import reference

RESULTS = {
    "top": "scheduler.results.overview:Overview",
    "top NODE": "scheduler.results.node_pods:NodePods",
    "explain": "scheduler.results.explanation:Explanation",
    "report": "commands.report.report:Report",
    "rightsize": "commands.rightsize.results:Rightsizing",
    "rebalance": "commands.rebalance.single_run:RebalanceResult",
    "plan": "commands.plan.plan:Plan",
    "split": "commands.split.split:Split",
    "demo": "commands.demo.demo:Demo",
}


def section(heading):
    return reference.PATH.read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def quoted(text):
    return set(re.findall(r"`([^`]+)`", text))


def test_the_tables_of_flags_are_what_make_generate_writes():
    assert reference.PATH.read_text() == reference.generate()


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_every_flag_is_in_a_row_that_names_its_command(name):
    rows = [line for line in section("Flags").splitlines() if line.startswith("|") and name in quoted(line)]
    flags = {
        flag
        for parameter in SUBCOMMANDS[name].load().params
        if parameter.param_type_name == "option"
        for flag in parameter.opts + parameter.secondary_opts
    }
    assert set(re.findall(r"[`/](--?[\w-]+)", " ".join(rows))) == flags


def test_every_top_level_chart_value_is_listed():
    values = yaml.safe_load((ROOT / "charts/plimsoll/values.yaml").read_text())
    assert quoted(section("Chart values")) - {"values.yaml"} == set(values)


@pytest.mark.parametrize("name", RESULTS)
def test_every_top_level_json_key_is_in_its_commands_row(name):
    # `top NODE` has the keys of `top` too.
    starts = (f"| `{name}` |", f"| `{name.split()[0]}` |")
    rows = [line for line in section("JSON").splitlines() if line.startswith(starts)]
    fields = msgspec.structs.fields(pkgutil.resolve_name(f"extender.{RESULTS[name]}"))
    assert {field.encode_name for field in fields} <= quoted(" ".join(rows))
