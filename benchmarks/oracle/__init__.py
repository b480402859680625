"""Checks of Plimsoll's simulation against a real control plane, on random clusters.

`comparing` checks the simulated filters against kube-scheduler's, on nodes and pods from `random_objects`.
`verdicts` checks `plan` against what really runs, on cases from `manifests`. `make oracle` runs `__main__`,
which is the one to read first, and end-to-end tests run a sample of each.
"""
