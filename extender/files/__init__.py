"""Reading and writing snapshots and manifests, in JSON or YAML."""
