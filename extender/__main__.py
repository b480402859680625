"""The entry point. It handles SIGTERM before the slow imports, and then runs the command line.

In a container the program is PID 1, and the kernel drops any signal that PID 1 has no handler for.
"""

import atexit
import gc
import os
import signal
import sys


def main() -> None:
    # Being stopped is the normal end of a server, and an interruption of anything else.
    is_server = sys.argv[1:2] == ["serve"] or "--watch" in sys.argv
    status = 0 if is_server else 128 + signal.SIGTERM
    # There is nothing to clean up yet, and a library might swallow an exception while it is imported.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(status))
    # numpy's threads would each reserve much memory, and our arrays are too small to gain from them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # At exit Python would search every object for cycles, which takes a fifth of a short command's time.
    atexit.register(gc.freeze)
    from extender import commands

    if len(sys.argv) > 1 and sys.argv[1] in commands.SUBCOMMANDS:
        commands.SUBCOMMANDS[sys.argv[1]].load()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(status))
    commands.main()


if __name__ == "__main__":
    main()
