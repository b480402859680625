"""The flags of `rightsize`, its text and patches, and that `report` gives the same answer."""

import json
import re
import shlex

import pytest
import yaml

from extender.commands import SUBCOMMANDS
from extender.commands.report import report as reporting
from extender.model.errors import NotAllowedError
from tests.commands import answer, run
from tests.histories import default_scheduled
from tests.unit.commands.rightsize.clusters import MIB, with_use
from tests.world import sized

SIX = [f"M{n}" for n in range(1, 7)]
PRICE = "--price=unlabelled=1"
LONG = "checkout-recommendation-feature-store-materializer-europe-west"


def cluster(app="web", limits=None, use=(500, 1000), **spec):
    """Six nodes of 8 cores and 32Gi. Each has three pods that request 2 cores and 4Gi."""
    pods = default_scheduled(app, *SIX * 3, cpu=2, memory="4Gi", **spec)
    for pod in pods:
        pod["spec"]["containers"][0]["resources"]["limits"] = limits or {}
    return with_use([*map(sized, SIX), *pods], **{app: use})


def words_by_line(result):
    assert result.exit_code == 0, result.output
    return [line.split() for line in result.stdout.splitlines()]


def line_with(lines, *wanted):
    return next(line for line in lines if set(wanted) <= set(line))


@pytest.mark.parametrize(
    ("flags", "cpu", "mib"),
    [
        ([], 575, 1150),
        (["--headroom=50%"], 750, 1500),
        (["--headroom=0.5"], 750, 1500),
        (["--headroom=0"], 500, 1000),
        (["--cpu-percentile=100", "--headroom=0"], 1000, 1000),
        (["--min-cpu=1", "--min-memory=2Gi"], 1000, 2048),
        (["--only=cpu"], 575, None),
        (["--only=memory"], None, 1150),
    ],
)
def test_a_flag_shapes_the_advice(tmp_path, flags, cpu, mib):
    snapshot = cluster(use=([1000] * 2 + [500] * 94, 1000))
    (change,) = answer(tmp_path, snapshot, "rightsize", "--all", *flags)["changes"]
    assert (change.get("cpu", {}).get("to"), change.get("memory", {}).get("to")) == (cpu, mib and mib * MIB)


@pytest.mark.parametrize(("pattern", "matches"), [("default", True), ("a,*/w*", True), ("default/db", False)])
def test_an_exclusion_is_heeded_or_warned_of(tmp_path, caplog, pattern, matches):
    result = run(tmp_path, cluster(), "rightsize", f"--exclude={pattern}", "-o", "json")
    assert bool(json.loads(result.stdout)["changes"]) != matches
    assert ("--exclude" in caplog.text) == (pattern != "default")


@pytest.mark.parametrize("command", ["rightsize", "report"])
@pytest.mark.parametrize(
    "flags",
    [
        "--cpu-percentile=0.95",
        "--cpu-percentile=nan",
        "--memory-percentile=101",
        "--headroom=-5%",
        "--headroom=1.15",
        "--min-cpu=0",
        "--min-cpu=lots",
        "--min-memory=128",
        "--min-memory=128m",
        "--only=disk",
        "--exclude=shop/Deployment/web",
        "--with-limits --only=cpu",
        "--node-type=big",
        "--node-type=big=8,64,0.5",
        "--node-type=big=8,64GB,0.5",
        "--node-type=big=0,64Gi,0.5",
        "--node-type=big=8,64Gi,0.5 --node-type=big=4,32Gi,0.3",
    ],
)
def test_a_bad_value_is_refused_before_the_cluster_is_read(tmp_path, command, flags):
    result = run(tmp_path, "not a snapshot", command, *flags.split())
    assert (result.exit_code, flags.split()[0].partition("=")[0] in result.stderr) == (2, True)


@pytest.mark.parametrize("flags", [[], [PRICE]], ids=["percentages", "prices"])
def test_the_first_lines_have_the_bill_now_with_the_advice_and_on_the_shape(tmp_path, flags):
    snapshot, flags = cluster(use=(300, 3400)), [*flags, "--node-type=roomy=8,64Gi,1.2"]
    result = answer(tmp_path, snapshot, "rightsize", *flags)
    lines = words_by_line(run(tmp_path, snapshot, "rightsize", *flags))[:9]
    (pool,) = result["byPool"]
    assert f"{pool['before']['costRatio'] - pool['after']['costRatio']:.0%}" in " ".join(lines[0])
    for word, bill in ("now,", pool["now"]), ("new", pool["after"]), ("roomy", pool["nodeShape"]):
        cost = [f"{bill['monthlyCost']:,.0f}"] if PRICE in flags else []
        assert line_with(lines[2:], word, f"{bill['nodes']:g}", f"{bill['costRatio']:.0%}", *cost)


def test_a_row_has_the_use_and_the_limit_and_only_a_raise_is_marked(tmp_path):
    lines = words_by_line(run(tmp_path, cluster(limits={"memory": "6Gi"}, use=(200, 4500)), "rightsize"))
    assert line_with(lines, "default/web")[:6] == ["default/web", "CPU", "200m", "2000m", "230m", "none"]
    assert line_with(lines, "memory", "4.0Gi") == ["memory", "4.4Gi", "4.0Gi", "^", "5.1Gi", "6.0Gi"]


def test_a_blocker_is_in_the_headline_and_has_its_fix(tmp_path):
    blocked = cluster(volumes=[{"name": "scratch", "emptyDir": {}}])
    result, text = answer(tmp_path, blocked, "rightsize"), run(tmp_path, blocked, "rightsize").stdout
    assert result["mostlyBlocked"]
    assert result["blockers"][0]["flag"] in text
    assert "block" in text.splitlines()[0]
    assert "block" not in run(tmp_path, cluster(), "rightsize").stdout.splitlines()[0]


def test_limits_are_patched_only_when_asked_for(tmp_path):
    snapshot = cluster(limits={"memory": "4Gi"})

    def resources(*flags):
        patch = yaml.safe_load(run(tmp_path, snapshot, "rightsize", "-o", "patch", *flags).stdout)
        return patch["spec"]["template"]["spec"]["containers"][0]["resources"]

    assert resources() == {"requests": {"cpu": "575m"}}
    assert resources("--with-limits") == {
        "requests": {"cpu": "575m", "memory": "1300Mi"},
        "limits": {"memory": "1300Mi"},
    }
    withheld = line_with(words_by_line(run(tmp_path, snapshot, "rightsize")), "default/web", "memory")
    assert withheld[2:5] == ["1000Mi", "4.0Gi", "1.3Gi"]


@pytest.mark.parametrize("flags", [[PRICE], ["--exclude=default"]], ids=["changed", "left alone"])
def test_no_name_is_broken_at_80_columns(tmp_path, flags):
    snapshot = cluster(LONG, volumes=[{"name": "scratch", "emptyDir": {}}])
    lines = run(tmp_path, snapshot, "rightsize", *flags, columns=80).stdout.splitlines()
    names = {word for line in lines for word in line.split() if "checkout" in word}
    assert names == {f"default/{LONG}"}
    assert max(len(line) for line in lines if "--snapshot" not in line) <= 80


def test_report_and_its_page_give_the_same_answer(tmp_path):
    snapshot = cluster(limits={"memory": "4Gi"})
    flags = [PRICE, "--headroom=5%", "--with-limits", "--ceiling=70%", "--node-type=roomy=8,64Gi,1.2"]
    report = answer(tmp_path, snapshot, "report", *flags)
    assert report["rightsizing"] == answer(tmp_path, snapshot, "rightsize", *flags)
    lines = words_by_line(run(tmp_path, snapshot, "rightsize", *flags))
    assert lines[0] in words_by_line(run(tmp_path, snapshot, "report", *flags))
    page = run(tmp_path, snapshot, "report", *flags, "-o", "html").stdout
    rows = [re.sub("<.*?>", " ", line).split() for line in page.splitlines()]
    for line in lines[0], line_with(lines, "now,"), line_with(lines, "default/web", "CPU"):
        assert line in rows


def test_report_goes_on_without_advice_if_hpas_may_not_be_listed(tmp_path, monkeypatch):
    def refused(*_):
        raise NotAllowedError("may not list horizontalpodautoscalers")

    monkeypatch.setattr(reporting, "rightsize", refused)
    report = answer(tmp_path, cluster(), "report")
    assert (report["rightsizing"], report["byPool"][0]["nodes"]) == (None, 6)
    assert report["rightsizingError"] in run(tmp_path, cluster(), "report").stdout


@pytest.mark.parametrize("command", ["report", "rightsize"])
def test_the_suggested_command_has_the_same_settings(tmp_path, command):
    flags = ["--ceiling=60%", "--exclude=a", "--exclude=b/*", "--with-limits", PRICE, "--warm-up=1m"]
    flags += ["--skip-nodes-with-local-storage=false", f"--snapshot={tmp_path / 'cluster.json'}"]
    _, name, *suggested = shlex.split(run(tmp_path, cluster(), command, *flags[:-1]).stdout.splitlines()[-1])
    given, repeated = (
        SUBCOMMANDS[name].load().make_context(name, list(arguments)).params | {"output_dir": None}
        for arguments in (flags, suggested)
    )
    assert (name, repeated) == ("rightsize", given)


def test_the_suggested_command_keeps_prometheuss_flags_but_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("PLIMSOLL_PROMETHEUS_SELECTOR", 'cluster="prod"')
    flags = [
        "--prometheus-url=http://me:hunter2@127.0.0.1:1/prom",
        "--prometheus-header=X-Scope-OrgID: shop",
        "--prometheus-header=X-Api-Key: hunter2",
    ]
    text = run(tmp_path, [sized("M1")], "report", *flags).stdout
    assert "hunter2" not in text
    assert shlex.split(text.splitlines()[-1])[2:] == [
        *("--prometheus-url", "http://SECRET@127.0.0.1:1/prom"),
        *("--prometheus-header", "X-Scope-OrgID: shop", "--prometheus-header", "X-Api-Key: SECRET"),
        *("--prometheus-selector", 'cluster="prod"', "--history", "7d"),
    ]


def test_a_secret_in_the_environment_is_left_there(tmp_path, monkeypatch):
    monkeypatch.setenv("PLIMSOLL_PROMETHEUS_HEADER", "Authorization: Bearer hunter2")
    text = run(tmp_path, [sized("M1")], "report", "--prometheus-url=http://127.0.0.1:1").stdout
    assert text.split()[-6:] == [
        "plimsoll",
        "report",
        "--prometheus-url",
        "http://127.0.0.1:1",
        "--history",
        "7d",
    ]


@pytest.mark.parametrize(("flags", "requests_save"), [([], True), (["--exclude=default"], False)])
def test_the_shape_adds_to_a_saving_only_if_there_is_one(tmp_path, flags, requests_save):
    flags = [*flags, PRICE, "--node-type=cheap=8,32Gi,0.5"]
    lines = words_by_line(run(tmp_path, cluster(), "rightsize", *flags))
    assert ("too," in line_with(lines, "With", "recommended")) == requests_save
