"""Finding a cluster and authenticating to it, as kubectl does.

Start with `connection.py`, the only module that `Client` calls. `kubeconfig.py` chooses the context, and
`credentials.py` loads its credentials, with `exec_plugin.py` and `oidc.py`.

Only this package imports the official Python client, written `kubernetes` in the comments. Much of the code
corrects the places where that library differs from kubectl.
"""
