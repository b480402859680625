"""A cluster at one moment, read from its API server or from files, and the history of its usage.

Start with `Snapshot` in `snapshot.py`. `from_cluster.py` and `from_files.py` build one, `measuring.py` adds
usage to it, and `export.py` writes one for `plimsoll snapshot`. `manifest_files.py` reads the manifests of
`plan`, and `history/` holds usage over days. The commands and the simulation call this package.
"""
