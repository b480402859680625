"""Development scripts and test helpers. Nothing in `extender` imports them, and the wheel leaves them out.

The Makefile runs the scripts, so start there. `dashboard.py`, `manifests.py`, `example_history.py` and
`pictures.py` generate committed files. `make_venv.py` and `karpenter.py` install things. `build_image.sh`,
`check_bytecode.py` and `fuzz.py` run checks.

The tests and benchmarks import `testbed.py`, `prometheus.py`, `webhook.py` and `browser.py`.
"""
