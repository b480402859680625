from extender.sandbox.process import wait_until


def assert_answered(plimsoll, count, outcome="decided"):
    """kube-scheduler ignores a broken extender in silence, so every test shows that Plimsoll had its say."""
    assert plimsoll.metric("plimsoll_decisions_total", outcome=outcome) == count
    assert plimsoll.metric("plimsoll_decisions_total", outcome="stepped_aside") == 0
    wait_until("every hold to end", lambda: plimsoll.metric("plimsoll_holds") == 0)


def deploy(cluster, deployment):
    cluster.create(deployment)
    return cluster.wait_for_placement(deployment["spec"]["replicas"], deployment["metadata"]["name"])
