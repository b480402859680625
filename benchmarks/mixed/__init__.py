"""Random, realistic clusters under the real kube-scheduler and controllers, with Plimsoll and without.

`scenario` draws a cluster from the kinds of pod in `groups`. `play`, which is the one to read first, takes it
through four phases with the help of `driver`, and `judge` compares the runs. `make bench-mixed` runs
`__main__`, and an end-to-end test plays three small seeds.
"""
