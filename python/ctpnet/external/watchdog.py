"""Clean up after a child process if its parent is killed. Run as a script: PID FOLDER.

The parent writes to our standard input when it has cleaned up itself. If the pipe closes with
nothing in it, the parent has died.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress


def kill_group(leader: int) -> None:
    """End a process that was started in a new session, and its workers."""
    with suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(leader, signal.SIGKILL)
        else:
            os.kill(leader, signal.SIGTERM)


if __name__ == "__main__" and not sys.stdin.read():
    kill_group(int(sys.argv[1]))
    time.sleep(0.2)  # lets a write that was under way finish
    shutil.rmtree(sys.argv[2], ignore_errors=True)
