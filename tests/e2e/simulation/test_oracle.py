"""A sample of `make oracle`: the simulation allows just the nodes that the real kube-scheduler offers."""

from benchmarks.oracle.comparing import compare
from extender.commands.demo.sandbox.control_plane import control_plane


def test_the_simulation_agrees_with_kube_scheduler(programs, needs_kubernetes):
    needs_kubernetes(31, "matchLabelKeys in pod affinity")
    with control_plane(programs) as plane:
        cases = list(compare(plane, range(4), 40))
    assert [case.allowed for case in cases] == [case.offered for case in cases]
    assert sum(0 < len(case.offered) < case.nodes for case in cases) > 40
    refusals = {refusal for case in cases for refusal in case.refusals}
    assert refusals >= {
        "pod affinity",
        "pod anti-affinity",
        "another pod's anti-affinity",
        "the host port 80",
    }
