"""The guides' helm and kubectl commands, as they are printed."""

from contextlib import ExitStack

import yaml

from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.control_plane import control_plane
from extender.commands.demo.sandbox.kubelet import starting_pods
from extender.commands.demo.sandbox.process import wait_until
from tests.commands import run
from tests.e2e.release import (
    WITH_POLICIES,
    Shell,
    documented_commands,
    run_while_replicas_start,
    start_replica,
)
from tests.world import EXAMPLES

CUT = {"search": "552m", "reports": "255m", "accounts": "241m", "storefront": "1200m", "images": "1177m"}


def step(page, heading):
    (script,) = documented_commands(heading, page)
    # The made-up kubelet starts the pods of this namespace alone.
    return script.replace(" shop ", " default ")


def test_cut_the_bill_and_then_cool_a_hot_node(require, programs, needs_kubernetes, tmp_path):
    needs_kubernetes(34, "MutatingAdmissionPolicy's beta")
    patches = run(tmp_path, (EXAMPLES / "typical.json").read_text(), "rightsize", "-o", "patch").stdout
    documents = yaml.safe_load_all(patches.replace("namespace: shop", "namespace: default"))
    for_this_cluster = [patch for patch in documents if patch["metadata"]["name"] in CUT]
    (tmp_path / "patches.yaml").write_text(yaml.safe_dump_all(for_this_cluster))
    with control_plane(programs, WITH_POLICIES) as plane, ExitStack() as stack:
        cluster, shell = plane.cluster, require(lambda: Shell(plane))
        plane.start_controllers()
        cluster.create(objects.node("a", 16, "64Gi"), objects.node("b", 16, "64Gi"))
        cluster.create(*(objects.deployment(name, 1, "2") for name in CUT))
        shell.run("kubectl autoscale deployment storefront --max=3 --cpu=60%")
        stack.enter_context(starting_pods(cluster))

        run_while_replicas_start(shell, cluster, step("cut-the-bill.md", "2. Let Plimsoll place those pods"))
        start_replica(plane, stack)
        probe = "kubectl run probe --image=app --dry-run=server -o jsonpath={.spec.schedulerName}"
        wait_until("the policy", lambda: shell.run(probe) == "plimsoll")
        shell.run(f"cd {tmp_path}\n" + step("cut-the-bill.md", "3. Apply the patches"))

        def placed():
            # No default scheduler runs, so only a pod that has opted in can be placed.
            return {
                pod["metadata"]["labels"]["app"]: pod["spec"]["containers"][0]["resources"]["requests"]["cpu"]
                for pod in cluster.bound_pods()
            }

        wait_until("the new pods", lambda: placed() == CUT)
        target = (
            "kubectl get hpa storefront -o jsonpath={.spec.metrics[0].resource.target.averageUtilization}"
        )
        assert shell.run(target) == "100"

        before = {pod["metadata"]["uid"] for pod in cluster.bound_pods()}
        cooling = step("cool-a-hot-node.md", "3. Let Plimsoll place the pods, and move a few")
        run_while_replicas_start(shell, cluster, cooling.replace("helm install", "helm upgrade"))
        assert len({pod["metadata"]["uid"] for pod in cluster.bound_pods()} - before) >= len(CUT)
