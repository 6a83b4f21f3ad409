"""Call an R function in a child R, for code that would harm the session it runs in."""

import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ctpnet.errors import RError
from ctpnet.external import watchdog
from ctpnet.external.r import SNIPPETS, call_r_function, snippet, start_r

LOG_LINES = 15


def call_in_child(function: Any, variables: Mapping[str, str], /, **arguments: Any) -> Any:
    """Like `call_r_function`, in a temporary folder and with the environment `variables`.

    The child, its workers and the folder are gone afterwards, however the call or this process
    ends.
    """
    with tempfile.TemporaryDirectory(prefix="ctpnet-") as name:
        folder = Path(name)
        here = call_r_function(
            snippet("save_job"), path=str(folder / "job.rds"), fun=function, arguments=arguments
        )
        # Libraries drop caches and settings in the home and temporary folders.
        confined = dict.fromkeys(("HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"), name)
        command = [here["rscript"][0], "--vanilla", str(SNIPPETS / "run_job.R")]
        log = folder / "log.txt"
        status = _run(command, {**variables, **confined, "R_LIBS": here["libraries"][0]}, log)
        if status:
            lines = log.read_text(errors="replace").splitlines()[-LOG_LINES:]
            ending = "was killed, perhaps for lack of memory" if status < 0 else "failed"
            raise RError("\n".join([f"The R process {ending}. It last wrote:", *lines]))
        return call_r_function(start_r().baseenv["readRDS"], file=str(folder / "result.rds"))


def _run(command: list[str], variables: Mapping[str, str], log: Path) -> int:
    with log.open("wb") as output:
        child = subprocess.Popen(
            command,
            cwd=log.parent,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    guard = None
    try:
        guard = subprocess.Popen(
            [sys.executable, "-I", watchdog.__file__, str(child.pid), log.parent],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        while child.returncode is None:
            # Waking up lets Python see a Ctrl-C that a host R's handler took.
            with suppress(subprocess.TimeoutExpired):
                child.wait(timeout=1)
        return child.returncode
    finally:
        watchdog.kill_group(child.pid)
        child.wait()
        if guard is not None:
            guard.communicate(b"done")
