"""`plimsoll explain`: why a recent pod was placed where it was.

`command.py` asks a running server's /explain route, and `output.py` prints the answer. The server builds the
answer in `extender.scheduler.explanation`.
"""
