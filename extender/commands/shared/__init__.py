"""Flags, inputs and formatting that several subcommands use. Only `extender.commands` imports them.

Start with `options.py`, which has the common flags, and `printing.py`, which prints a result as text or JSON.
`cluster_source.py` has the flags that choose a cluster or a snapshot, and `sources.py` adds those for usage
and reads both. `policy_options.py` has the flags that say how nodes are chosen, and `backtest_options.py`
those of `report` and `rightsize`. `server_client.py` calls a running server. `given_flags.py` remembers the
flags as they were typed, for the commands that `suggestions.py` suggests.

`words.py`, `bars.py`, `coverage.py` and `blocker_messages.py` format text output.
"""
