"""The guides' commands that install Plimsoll and opt a namespace in, as they are printed."""

from contextlib import ExitStack

from extender.commands.demo.sandbox import objects
from extender.commands.demo.sandbox.control_plane import control_plane
from extender.commands.demo.sandbox.kubelet import starting_pods
from extender.commands.demo.sandbox.process import wait_until
from tests.e2e.release import (
    WITH_POLICIES,
    Shell,
    documented_commands,
    run_while_replicas_start,
    start_replica,
)

COOLING = ("3. Let Plimsoll place the pods, and move a few", "cool-a-hot-node.md")
CUTTING = ("4. Let Plimsoll place the pods", "cut-the-bill.md")


def test_the_guides_opt_a_namespace_in(require, programs, needs_kubernetes):
    needs_kubernetes(34, "MutatingAdmissionPolicy's beta")
    install, opt_in = documented_commands(*COOLING)
    assert documented_commands(*CUTTING)[1] == opt_in
    # The made-up kubelet starts the pods of this namespace alone.
    upgrade, label, restart = opt_in.replace(" shop ", " default ").split("\n", 2)
    with control_plane(programs, WITH_POLICIES) as plane, ExitStack() as stack:
        cluster, shell = plane.cluster, require(lambda: Shell(plane))
        plane.start_controllers()
        cluster.create(objects.node("a", 16, "64Gi"), objects.node("b", 16, "64Gi"))
        cluster.create(objects.deployment("web", 1, "2"), objects.deployment("api", 1, "2"))
        stack.enter_context(starting_pods(cluster))

        run_while_replicas_start(shell, cluster, f"{install}{upgrade}\n{label}")
        start_replica(plane, stack)
        probe = "kubectl run probe --image=app --dry-run=server -o jsonpath={.spec.schedulerName}"
        wait_until("the policy", lambda: shell.run(probe) == "plimsoll")
        shell.run(restart)

        # No default scheduler runs, so only a pod that has opted in can be placed.
        assert sorted(pod["metadata"]["labels"]["app"] for pod in cluster.bound_pods()) == ["api", "web"]
