"""The commands of "Cut the bill" and its recipes, under the real API server, HPA, helm and kubectl."""

import re
import time
from subprocess import CalledProcessError

import pytest
import yaml

from extender.commands.demo.sandbox.cluster import NODES
from extender.commands.demo.sandbox.control_plane import control_plane
from extender.commands.demo.sandbox.kubelet import serve_metrics_api
from extender.commands.demo.sandbox.objects import node
from extender.commands.demo.sandbox.process import wait_until
from extender.model.disruption.eviction import SAFE_LOCAL_VOLUMES
from tests.e2e.commands.rightsize.shop import (
    DEPLOYMENTS,
    HPAS,
    PODS,
    REPLICAS,
    SCRAPES,
    STATEFUL_SETS,
    Shop,
    container,
    database,
    past_use,
    resources_in_order,
    storefront,
)
from tests.e2e.release import Shell, documented_commands, run_while_replicas_start
from tests.unit.commands.rightsize.clusters import utilization
from tests.world import ROOT
from tools.manifests import HELM_VERSIONS
from tools.prometheus import SCRAPE_SECONDS, backfill, find_programs, prometheus

GUIDE = "cut-the-bill.md"
NODE_GROUP = "eks.amazonaws.com/nodegroup"
GENERAL = [f"m{number}" for number in range(1, 9)]
BEFORE = (resources_in_order(storefront()[0]["spec"]["template"]["spec"]), 25, REPLICAS)
CUT_CONTAINERS = [
    container("prepare", "50m", "64Mi"),
    container("proxy", "115m", "115Mi"),
    container("logs", "100m", "128Mi", memory="256Mi"),
    container("app", "518m", "1150Mi", cpu="4", memory="6Gi"),
]
AFTER = (resources_in_order({"containers": CUT_CONTAINERS}), 89, REPLICAS)
# The HPA would remove replicas that are needed if it ever saw the new target with the old request.
SAFE_TOGETHER = {(25, "2"), (25, "518m"), (89, "518m")}


@pytest.fixture(scope="module")
def prometheus_url(require, tmp_path_factory):
    require(find_programs)
    folder = tmp_path_factory.mktemp("prometheus")
    backfill(folder, list(past_use()), int(time.time()) - (SCRAPES - 1) * SCRAPE_SECONDS, SCRAPES)
    with prometheus(folder, []) as url:
        yield url


@pytest.fixture(scope="module")
def plane(programs):
    """It has no admission policies, like a cluster before Kubernetes 1.36."""
    with control_plane(programs) as running:
        cluster = running.cluster
        serve_metrics_api(cluster)
        cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})
        cluster.create(*(node(name, 4, "16Gi", labels={NODE_GROUP: "general"}) for name in GENERAL))
        running.start_controllers(
            "horizontalpodautoscaling", "statefulset", flags=["--horizontal-pod-autoscaler-sync-period=300ms"]
        )
        running.start_scheduler()
        yield running


@pytest.fixture
def shop(plane):
    cluster = plane.cluster
    with Shop(cluster).running() as running:
        yield running

    replica_sets, releases = (
        DEPLOYMENTS.replace("deployments", "replicasets"),
        PODS.replace("pods", "secrets"),
    )

    def emptied():
        # Repeat, because a controller may still create objects for an owner that was just deleted.
        collections = [HPAS, DEPLOYMENTS, STATEFUL_SETS, replica_sets, PODS, releases]
        remaining = [path for path in collections if cluster.items(path)]
        for path in remaining:
            cluster.delete(path)
        return not remaining

    wait_until("the namespace to be empty", emptied)


@pytest.fixture
def shell(require, plane, tmp_path):
    return require(lambda: Shell(plane, tmp_path))


@pytest.fixture
def commands(prometheus_url):
    """Returns a section's blocks of shell, with this test's Prometheus in them."""

    def under(heading, page=GUIDE):
        blocks = documented_commands(heading, page)
        return [block.replace("http://localhost:9090", prometheus_url) for block in blocks]

    return under


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def append(path, text):
    path.write_text(path.read_text() + text)


def start_repository(shell):
    shell.run("git init -qb main && git add . && git commit -qm 'Add the manifests'")


def images(shop):
    pod_spec = shop.cluster.get(f"{DEPLOYMENTS}/storefront")["spec"]["template"]["spec"]
    return [entry["image"] for entry in pod_spec["containers"]]


def storefront_chart():
    """The files of a chart whose values are each container's resources, and the HPA's target."""
    deployment, autoscaler = storefront()
    pod_spec, values = deployment["spec"]["template"]["spec"], {}
    for entry in [*pod_spec["initContainers"], *pod_spec["containers"]]:
        name = entry["name"]
        values[name] = {"resources": entry["resources"]}
        entry["resources"] = f"{{{{ toJson .Values.{name}.resources }}}}"
    pod_spec["containers"][1]["image"] = "app:{{ .Chart.AppVersion }}"
    target = autoscaler["spec"]["metrics"][0]["resource"]["target"]
    values["target"], target["averageUtilization"] = target["averageUtilization"], "{{ .Values.target }}"
    return {
        "Chart.yaml": "apiVersion: v2\nname: storefront\nversion: 1.0.0\nappVersion: '1'\n",
        "values.yaml": yaml.safe_dump(values),
        "templates/all.yaml": re.sub("'({{.*}})'", r"\1", yaml.safe_dump_all([deployment, autoscaler])),
    }


@pytest.mark.parametrize("version", HELM_VERSIONS)
def test_with_helm(require, plane, shop, commands, tmp_path, version):
    advise, change_requests, change_target, undo = commands("With Helm")
    shell, chart = require(lambda: Shell(plane, tmp_path, version)), tmp_path / "storefront"
    write(chart, storefront_chart())
    start_repository(shell)
    shell.run("helm install storefront ./storefront -n shop")
    assert shop.at_rest() == BEFORE

    advice, values = shell.run(advise), yaml.safe_load((chart / "values.yaml").read_text())
    assert "Helm release shop/storefront" in advice
    for document in advice.split("---\n")[1:]:
        values[re.search(r"container (\w+)", document)[1]] = yaml.safe_load(document)
    write(chart, {"values.yaml": yaml.safe_dump(values)})
    shell.run(change_requests)
    values["target"] = int(re.search(r"HPA storefront\D*(\d+)%", advice)[1])
    write(chart, {"values.yaml": yaml.safe_dump(values)})
    shell.run(change_target)
    assert shop.at_rest() == AFTER

    write(chart, {"Chart.yaml": (chart / "Chart.yaml").read_text().replace("'1'", "'2'")})
    shell.run("git commit -qam 'Upgrade the app' && helm upgrade storefront ./storefront -n shop")
    assert shop.at_rest() == AFTER

    shell.run(undo)
    assert shop.at_rest() == BEFORE
    assert images(shop) == ["logs:1", "app:2"]
    assert shop.seen_together == SAFE_TOGETHER

    # This is why the guide does not patch a release.
    shell.run("kubectl -n shop set resources deployment/storefront -c app --requests cpu=1")
    upgrade = shell.run("helm upgrade storefront ./storefront -n shop 2>&1 || true")
    if version.startswith("3"):
        assert shop.at_rest() == BEFORE
    else:
        assert "conflict" in upgrade


def kustomization(*manifests):
    """The files of a kustomization whose manifests leave the namespace to it."""
    for manifest in manifests:
        del manifest["metadata"]["namespace"]
    return {
        "all.yaml": yaml.safe_dump_all(manifests),
        "kustomization.yaml": "namespace: shop\nresources:\n- all.yaml\n",
    }


def test_with_kustomize(shop, shell, commands):
    advise, change_requests, change_target, undo = commands("With kustomize")
    requests_entry, target_entry = documented_commands("With kustomize", GUIDE, "yaml")
    app = shell.folder / "storefront"
    write(app, kustomization(*storefront()))
    start_repository(shell)
    shell.run("kubectl apply -k storefront")
    assert shop.at_rest() == BEFORE

    shell.run(advise)
    append(app / "kustomization.yaml", requests_entry)
    shell.run(change_requests)
    append(app / "kustomization.yaml", target_entry)
    shell.run(change_target)
    assert shop.at_rest() == AFTER

    write(app, {"all.yaml": (app / "all.yaml").read_text().replace("app:1", "app:2")})
    shell.run("git commit -qam 'Upgrade the app' && kubectl apply -k storefront")
    assert shop.at_rest() == AFTER

    shell.run(undo)
    assert shop.at_rest() == BEFORE
    assert images(shop) == ["logs:1", "app:2"]
    assert shop.seen_together == SAFE_TOGETHER


def test_with_kubectl(shop, shell, commands):
    advise, apply, undo = commands("With kubectl")

    def database_requests():
        return shop.cluster.get(f"{PODS}/db-0")["spec"]["containers"][0]["resources"]["requests"]

    shop.cluster.create(*storefront(), database())
    assert shop.at_rest() == BEFORE

    shell.run(advise + apply)
    assert shop.at_rest() == AFTER
    assert database_requests() == {"cpu": "460m", "memory": "2300Mi"}

    # A second run of the advice must keep the undo.
    shell.run("kubectl -n shop set image deployment/storefront app=app:2")
    assert shop.at_rest() == AFTER
    shell.run(advise)

    shell.run(undo)
    assert shop.at_rest() == BEFORE
    assert database_requests() == {"cpu": "3", "memory": "8Gi"}
    assert images(shop) == ["logs:1", "app:2"]
    assert shop.seen_together == SAFE_TOGETHER


def test_the_single_stream_of_patches_builds_in_a_kustomization(shop, shell, prometheus_url):
    shop.cluster.create(*storefront())
    assert shop.at_rest() == BEFORE
    files = {
        "all.yaml": yaml.safe_dump_all(storefront()),
        "patches.yaml": shell.run(f"plimsoll rightsize --prometheus-url {prometheus_url} -o patch"),
        "kustomization.yaml": "resources: [all.yaml]\npatches: [{path: patches.yaml}]",
    }
    write(shell.folder, files)

    deployment, autoscaler = yaml.safe_load_all(shell.run("kubectl kustomize"))

    assert resources_in_order(deployment["spec"]["template"]["spec"]) == AFTER[0]
    assert autoscaler["spec"]["metrics"] == [utilization(89)]


def test_the_scheduled_job_proposes_the_advice_once(shop, shell, commands):
    (job,) = commands("Renewing the advice", "install.md")
    write(shell.folder / "shop", kustomization(*storefront()))
    append(shell.folder / "shop/kustomization.yaml", "patches:\n")
    start_repository(shell)
    shell.run("git clone -q --bare . origin.git && kubectl apply -k shop")
    assert shop.at_rest() == BEFORE

    def branches_after_a_run():
        shell.run(f"export TMPDIR=$PWD\nrm -rf job\ngit clone -q origin.git job\ncd job\n{job}")
        return shell.run("git -C origin.git branch --list 'rightsize/*'").split()

    def merge(branch):
        shell.run(f"git pull -q origin.git {branch} && git push -q origin.git main :{branch}")
        shell.run("kubectl apply -k shop && kubectl -n shop rollout status deployment/storefront")

    branches = branches_after_a_run()
    assert shop.at_rest() == BEFORE
    (requests,) = (branch for branch in branches if branch.endswith("-requests"))
    (targets,) = set(branches) - {requests}
    merge(requests)
    assert shop.target() == 25
    merge(targets)
    assert shop.at_rest() == AFTER
    assert branches_after_a_run() == []


def test_each_guides_first_install_needs_no_admission_policy(plane, shell):
    (values,) = documented_commands("4. Let Plimsoll place the pods", GUIDE, "yaml")
    write(shell.folder, {"plimsoll.yaml": values})
    (shell.folder / "charts").symlink_to(ROOT / "charts")
    cooling, opt_in = documented_commands(
        "3. Let Plimsoll place the pods, and move a few", "cool-a-hot-node.md"
    )
    cutting, _ = documented_commands("4. Let Plimsoll place the pods", GUIDE)

    def deployments_after(install):
        run_while_replicas_start(shell, plane.cluster, install)
        return len(plane.cluster.items("/apis/apps/v1/namespaces/plimsoll/deployments"))

    assert deployments_after(cooling) == 2
    with pytest.raises(CalledProcessError):
        shell.run(opt_in)
    shell.run("helm uninstall plimsoll -n plimsoll")
    # The third is the floor.
    assert deployments_after(cutting) == 3


def test_the_budget_and_the_annotation_are_accepted(shop, shell):
    (budget,) = documented_commands("2. Prepare for evictions", GUIDE, "yaml")
    (annotation,) = documented_commands("3. Lift what blocks scale-down", GUIDE, "yaml")
    write(shell.folder, {"budget.yaml": budget, "annotation.yaml": annotation})
    deployment, _ = storefront()
    deployment["spec"]["replicas"] = 2
    shop.cluster.create(deployment)

    shell.run("kubectl apply -f budget.yaml")
    shell.run("kubectl -n shop patch deployment storefront --patch-file annotation.yaml")

    path = "/apis/policy/v1/namespaces/shop/poddisruptionbudgets/storefront"
    wait_until("a disruption to be allowed", lambda: shop.cluster.get(path)["status"]["disruptionsAllowed"])
    template = shop.cluster.get(f"{DEPLOYMENTS}/storefront")["spec"]["template"]
    assert template["metadata"]["annotations"] == {SAFE_LOCAL_VOLUMES: "cache"}


def test_moving_a_pool_cordons_the_old_group_and_levels_the_new_one(plane, shell):
    move, undo = documented_commands("Moving a pool to another node shape", "pools.md")
    plane.cluster.create(
        node("r1", 4, "32Gi", labels={NODE_GROUP: "general-r", "plimsoll/strategy": "shrink"})
    )

    def schedulable():
        nodes = plane.cluster.items(NODES, {"fieldSelector": "spec.unschedulable=false"})
        return {
            node["metadata"]["name"]: node["metadata"]["labels"].get("plimsoll/strategy") for node in nodes
        }

    shell.run(move)
    assert schedulable() == {"r1": "level"}
    shell.run(undo)
    plane.cluster.delete(f"{NODES}/r1")
    assert list(schedulable()) == GENERAL
