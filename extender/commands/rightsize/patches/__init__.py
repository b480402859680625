"""The advice as strategic-merge patches, and the folder that `--output-dir` keeps of them.

Start with `objects.py`, which makes a patch for a workload or an HPA. `folder.py` goes through the workloads,
`merging.py` combines new advice with what an earlier run wrote, and `files.py` reads and writes safely.
"""
