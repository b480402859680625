"""What Plimsoll knows of nodes and pods, and how it reads that from Kubernetes objects."""
