"""`--output-dir` over several runs, `-o values`, `-o csv` and `--workload`."""

import copy
import csv
import json

import pytest
import yaml

from tests.commands import answer, run
from tests.histories import default_scheduled
from tests.unit.commands.rightsize.clusters import hpa, thing, utilization, with_use
from tests.world import sized

WEB, HPA = "default/deployment-web.yaml", "default/horizontalpodautoscaler-web.yaml"
ORIGINAL = {"cpu": "2", "memory": "4Gi"}
CUT = {"cpu": "575m", "memory": "1150Mi"}
HELM = {"meta.helm.sh/release-name": "store", "meta.helm.sh/release-namespace": "apps"}


def workload(resources, name="web", namespace="default", admitted=None, init=(), injected=(), **metadata):
    """A Deployment and its pod, to which admission gave the resources `admitted`."""
    template = {"containers": [{"name": "app", "resources": resources}], "initContainers": list(init)}
    (pod,) = default_scheduled(name, "M1")
    pod["metadata"]["namespace"] = namespace
    pod["spec"] |= copy.deepcopy(template)
    pod["spec"]["containers"] = [{"name": "app", "resources": admitted or resources}, *injected]
    spec = {"template": {"spec": template}}
    return [pod, thing("apps/v1", "Deployment", name, spec, namespace=namespace, **metadata)]


def web(requests=ORIGINAL, **settings):
    return workload({"requests": requests}, **settings)


def snapshot(things, use=(500, 1000)):
    return with_use([sized("M1"), *things], app=use)


class Folder:
    def __init__(self, root):
        self.root, self.path = root, root / "out"

    def write(self, things, *flags, use=(500, 1000), exit_code=0):
        flags = ["--all", f"--output-dir={self.path}", *flags]
        result = run(self.root, snapshot(things, use), "rightsize", *flags)
        assert result.exit_code == exit_code, result.output
        return result

    def contents(self):
        paths = (path for path in self.root.rglob("*") if path.name != "cluster.json")
        return {path: path.is_file() and path.read_bytes() for path in paths}

    def specs(self, name):
        return [yaml.safe_load((self.path / top / name).read_text())["spec"] for top in ("patches", "undo")]

    def resources(self):
        return [spec["template"]["spec"]["containers"][0]["resources"] for spec in self.specs(WEB)]

    def requests(self):
        return [resources["requests"] for resources in self.resources()]

    def metrics(self):
        return [spec["metrics"] for spec in self.specs(HPA)]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.mark.parametrize(
    ("declared", "admitted", "flags", "patch", "undo"),
    [
        (
            {"requests": {"cpu": "2"}},
            {"requests": ORIGINAL},
            [],
            {"requests": CUT},
            {"requests": {"cpu": "2", "memory": None}},
        ),
        (
            {"limits": {"memory": "4Gi"}, "requests": {"cpu": "2"}},
            {"limits": {"memory": "4Gi"}, "requests": ORIGINAL},
            ["--with-limits"],
            {"requests": {"cpu": "575m", "memory": "1300Mi"}, "limits": {"memory": "1300Mi"}},
            {"requests": {"cpu": "2", "memory": None}, "limits": {"memory": "4Gi"}},
        ),
        (
            {},
            {"limits": {"memory": "4Gi"}, "requests": ORIGINAL},
            ["--with-limits"],
            {"requests": {"cpu": "575m", "memory": "1300Mi"}, "limits": {"memory": "1300Mi"}},
            {"requests": {"cpu": None, "memory": None}, "limits": {"memory": None}},
        ),
    ],
    ids=["request from a LimitRange", "request from the limit", "all from a LimitRange"],
)
def test_the_undo_removes_what_the_template_lacked(folder, declared, admitted, flags, patch, undo):
    folder.write(workload(declared, admitted=admitted), *flags)
    assert folder.resources() == [patch, undo]
    folder.write(workload(patch), *flags)
    assert folder.resources() == [patch, undo]


def test_a_patch_lists_the_templates_containers_in_order_and_no_injected_one(folder):
    sidecar = {"name": "logs", "restartPolicy": "Always", "resources": {"requests": ORIGINAL}}
    things = web(init=[{"name": "setup"}, sidecar], injected=[sidecar | {"name": "mesh"}])
    printed = yaml.safe_load(folder.write(things, "-o", "patch").stdout)["spec"]
    for spec in printed, *folder.specs(WEB):
        lists = spec["template"]["spec"].items()
        names = {key: [container["name"] for container in containers] for key, containers in lists}
        assert names == {"initContainers": ["setup", "logs"], "containers": ["app"]}


def test_advice_that_was_not_applied_is_replaced_or_withdrawn(folder):
    folder.write(web())
    folder.write(web(), use=(1000, 1000))
    assert folder.requests() == [CUT | {"cpu": "1150m"}, ORIGINAL]
    folder.write(web(), "--exclude=default/web")
    assert folder.requests() == [ORIGINAL, ORIGINAL]
    # It had been applied after all, since the snapshot was taken.
    folder.write(web(CUT))
    assert folder.requests() == [CUT, ORIGINAL]


@pytest.mark.parametrize("flags", [[], ["--exclude=default"], ["--only=cpu"], ["-n", "other"]])
def test_an_applied_patch_and_its_undo_stay(folder, flags):
    other = web(name="db", namespace="other")
    folder.write([*web(), *other])
    before = folder.contents()
    folder.write([*web(CUT | {"cpu": "0.575"}), *other], *flags)
    kept = {path: text for path, text in before.items() if "other" not in path.parts}
    assert kept.items() <= folder.contents().items()


def test_the_files_of_a_workload_that_is_gone_or_not_selected_stay(folder):
    other = web(name="db", namespace="other")
    folder.write([*web(), *other])
    before = folder.contents()
    for things, flags in (other, []), ([*web(), *other], ["--workload=other/db"]):
        folder.write(things, *flags)
        assert folder.contents() == before


def test_new_advice_adds_to_an_applied_patch_and_the_undo_goes_back_to_the_start(folder):
    folder.write(web())
    for millicores in range(1000, 1240, 20):
        folder.write(web(CUT), use=(millicores, 1000))
    assert folder.requests() == [CUT | {"cpu": "1403m"}, ORIGINAL]
    folder.write(web(CUT))
    assert folder.requests() == [CUT, ORIGINAL]


def test_a_patch_in_a_new_folder_can_replace_the_older_one(folder):
    folder.write(web(CUT), use=(1000, 1000))
    assert folder.requests() == [CUT | {"cpu": "1150m"}, CUT]


def test_the_undo_outlives_a_patch_that_was_moved_away(folder):
    folder.write(web())
    (folder.path / "patches" / WEB).unlink()
    folder.write(web(CUT), use=(1000, 1000))
    assert folder.requests() == [CUT | {"cpu": "1150m"}, ORIGINAL]


def test_the_undo_follows_an_edit_from_before_the_patch_and_not_one_from_after(folder):
    edited = ORIGINAL | {"cpu": "3"}
    folder.write(web())
    folder.write(web(edited))
    assert folder.requests() == [CUT, edited]
    for _ in range(2):
        folder.write(web(CUT | {"cpu": "600m"}))
        assert folder.requests() == [CUT | {"cpu": "600m"}, edited]


def test_an_hpas_files_stay_while_half_is_applied_and_keep_its_other_metrics(folder):
    folder.write([*web(), hpa(utilization(50))])
    patched, before = CUT | {"cpu": "1"}, folder.contents()
    assert folder.metrics() == [[utilization(100)], [utilization(50)]]
    for requests, percent in (patched, 50), (ORIGINAL, 100), (patched, 100):
        folder.write([*web(requests), hpa(utilization(percent))])
        assert folder.contents() == before
    queue = {"type": "External", "external": {"metric": {"name": "queue"}}}
    folder.write([*web(patched), hpa(queue, utilization(100))])
    assert folder.metrics() == [[queue, utilization(100)], [queue, utilization(50)]]


def test_an_hpas_patch_is_withdrawn_with_its_workloads(folder):
    for flags in [], ["--only=memory"], ["--only=memory"]:
        folder.write([*web(), hpa(utilization(50))], *flags)
    assert folder.metrics() == [[utilization(50)]] * 2
    assert folder.requests() == [CUT | {"cpu": "2"}, ORIGINAL]


@pytest.mark.parametrize("where", ["undo", "undo/default", f"undo/{WEB}", f"patches/{WEB}"])
@pytest.mark.parametrize("what", ["file", "link", "dangling link"])
def test_something_in_the_way_stops_the_run_before_any_write(folder, what, where):
    path, outside = folder.path / where, folder.root / "outside"
    path.parent.mkdir(parents=True)
    if what == "file":
        path.write_text("mine")
    else:
        path.symlink_to(outside)
    if what == "link":
        outside.mkdir()
    before = folder.contents()
    result = folder.write([*web(name="db", namespace="apps"), *web()], exit_code=1)
    assert (str(path) in result.stderr, folder.contents()) == (True, before)


def test_an_edit_is_kept_and_stops_only_a_run_that_has_advice_for_it(folder):
    folder.write(web())
    path = folder.path / "patches" / WEB
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    folder.write(web())
    path.write_text(path.read_text().replace("575m", "600m"))
    before = folder.contents()
    assert str(path) in folder.write(web(), exit_code=1).stderr
    folder.write(web(CUT | {"cpu": "600m"}))
    assert folder.contents() == before


@pytest.mark.parametrize("name", ["../../../web", "w" * 250, "web\n"], ids=["parent", "long", "newline"])
def test_a_name_that_is_no_file_name_writes_nothing(folder, name):
    autoscaler = hpa(utilization(50))
    autoscaler["metadata"]["name"] = name
    folder.write([*web(), autoscaler], exit_code=1)
    assert folder.contents() == {}


def test_a_failed_write_leaves_nothing(folder, monkeypatch):
    make = type(folder.path).mkdir

    def refuse_patches(path, **settings):
        if path.name == "patches":
            raise PermissionError(13, "Permission denied", str(path))
        make(path, **settings)

    monkeypatch.setattr(type(folder.path), "mkdir", refuse_patches)
    assert str(folder.path / "patches") in folder.write(web(), exit_code=1).stderr
    assert folder.contents() == {}


def test_values_have_the_whole_block_the_old_one_and_the_hpas_target(tmp_path):
    old = {"requests": ORIGINAL | {"ephemeral-storage": "1Gi"}, "limits": {"memory": "8Gi"}}
    things = snapshot([*workload(old, annotations=HELM), hpa(utilization(50))])
    text = run(tmp_path, things, "rightsize", "--all", "--only=cpu", "-o", "values").stdout
    assert yaml.safe_load(text) == {"resources": old | {"requests": old["requests"] | {"cpu": "1000m"}}}
    *undo, about_hpa = (line[2:] for line in text.partition("# To undo:\n")[2].splitlines())
    assert yaml.safe_load("\n".join(undo)) == {"resources": old}
    assert ["apps/store" in text, "100%" in about_hpa, "50%" in about_hpa] == [True] * 3


def test_values_are_grouped_and_a_releases_name_stays_a_comment(tmp_path):
    argo = {"argocd.argoproj.io/tracking-id": "blog\nkey=1:apps/Deployment:default/b"}
    things = [*web(name="a", annotations=HELM), *web(name="b", annotations=argo)]
    things += web(name="c", annotations=HELM)
    text = run(tmp_path, snapshot(things), "rightsize", "--all", "-o", "values").stdout
    assert list(yaml.safe_load_all(text)) == [{"resources": {"requests": CUT}}] * 3
    releases = [document.splitlines()[0].split()[-1] for document in text.split("---\n")[1:]]
    assert releases == ["apps/store", "apps/store", "blog\\nkey=1"]


@pytest.mark.parametrize(("annotations", "step"), [(HELM, "-o values"), ({}, "--output-dir rightsizing")])
def test_the_next_step_suits_how_the_workload_is_managed(tmp_path, annotations, step):
    text = run(tmp_path, snapshot(web(annotations=annotations)), "rightsize", "--all").stdout
    (command,) = (line for line in text.splitlines() if "--snapshot" in line)
    assert command.endswith(step)


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@A1", " =1", "\t=1"])
def test_csv_has_numbers_and_no_formula(tmp_path, name):
    text = json.dumps(snapshot(web(injected=[{"name": name, "resources": {"requests": ORIGINAL}}])))
    lines = run(tmp_path, text, "rightsize", "--all", "-o", "csv").stdout.splitlines()
    app, other = csv.DictReader(lines, quoting=csv.QUOTE_NONNUMERIC)
    assert (app["name"], app["new_cpu_request_m"], app["memory_request_mib"]) == ("web", 575, 4096)
    assert other["container"] == "'" + name.replace("\t", "\\t")


@pytest.mark.parametrize("name", ["kube-system/db", "kube-system/Deployment/db", "kube-system/deployment/db"])
def test_a_named_workload_is_the_only_one_listed(tmp_path, name):
    things = snapshot([*web(), *web(name="db", namespace="kube-system")])
    changes = answer(tmp_path, things, "rightsize", f"--workload={name}")["changes"]
    assert [change["workload"] for change in changes] == ["kube-system/Deployment/db"]


@pytest.mark.parametrize(
    ("flags", "exit_code"),
    [
        ("--workload=web", 2),
        ("--workload=default/web -n other", 2),
        ("--workload=default/StatefulSet/web", 1),
        ("--output-dir=", 2),
    ],
)
def test_a_bad_workload_or_folder_is_refused(tmp_path, flags, exit_code):
    result = run(tmp_path, snapshot(web()), "rightsize", *flags.split())
    assert (result.exit_code, result.stdout) == (exit_code, "")


def test_no_heading_is_left_without_changes(tmp_path):
    things = snapshot(web(), use=(1500, 4000))
    result = answer(tmp_path, things, "rightsize", "--min-cpu=1500m", "--headroom=0")
    text = run(tmp_path, things, "rightsize", "--min-cpu=1500m", "--headroom=0").stdout
    assert (result["changes"], result["otherWorkloads"], "Changes" in text) == ([], 1, False)
