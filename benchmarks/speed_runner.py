"""Runs the measurements of speed.py, each in its own process.

Only the standard library is imported, since a child's peak memory starts at its parent's.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from functools import cached_property
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
RSS_UNIT = 1 if sys.platform == "darwin" else 1024
TILE_CELLS = 1000

Figures = dict[str, Any]


class MeasurementError(Exception):
    pass


class Runner:
    def __init__(self, work: Path, *, shrink: int, full: bool) -> None:
        self.work, self.shrink, self.full = work, shrink, full
        for folder in ("inputs", "outputs", "library"):
            (work / folder).mkdir(parents=True, exist_ok=True)

    def cells(self, n_cells: int) -> int:
        return max(1, n_cells // self.shrink // TILE_CELLS) * TILE_CELLS

    def inputs(self, *names: str) -> list[Path]:
        """Generated inputs, which are kept for later runs."""
        folder = self.work / "inputs"
        if missing := [name for name in dict.fromkeys(names) if not (folder / name).exists()]:
            self.process(sys.executable, HERE / "speed_inputs.py", folder, *missing)
        return [folder / name for name in names]

    def output(self, name: str) -> Path:
        shutil.rmtree(self.work / "outputs")
        (self.work / "outputs").mkdir()
        return self.work / "outputs" / name

    def process(self, *command: Any) -> Figures:
        """Seconds and peak bytes of a whole process."""
        with (self.work / "stdout").open("w") as out, (self.work / "stderr").open("w") as err:
            start = time.perf_counter()
            child = subprocess.Popen(list(map(str, command)), stdout=out, stderr=err)
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            messages = (self.work / "stderr").read_text(errors="replace")[-1500:]
            raise MeasurementError(f"{child.args} ended with {child.returncode}:\n{messages}")
        cpu_seconds = usage.ru_utime + usage.ru_stime
        with (self.work / "processes.tsv").open("a") as log:
            print(f"{seconds:.1f}\t{cpu_seconds:.1f}\t{child.args}", file=log)
        return {"seconds": seconds, "peak_bytes": usage.ru_maxrss * RSS_UNIT}

    def shell(self, *arguments: Any) -> Figures:
        return self.process(sys.executable, "-m", "ctpnet", *arguments)

    def python(self, function: str, *arguments: Any) -> Figures:
        script, encoded = HERE / "speed_calls.py", json.dumps(arguments, default=str)
        return self.process(sys.executable, script, function, encoded) | self._reported()

    def r(self, feature: str, n_cells: int, container: str, options: dict[str, Any]) -> Figures:
        arguments = (*self.inputs(f"{TILE_CELLS}.r"), feature, n_cells, container)
        script = HERE / "speed_calls.R"
        whole = self.process("Rscript", script, self._r_library, *arguments, json.dumps(options))
        return whole | self._reported()

    @cached_property
    def _r_library(self) -> Path:
        """This checkout's R package, which runs on the same Python."""
        os.environ["RETICULATE_PYTHON"] = sys.executable
        library = self.work / "library"
        self.process(
            "R", "CMD", "INSTALL", "--no-docs", "--no-test-load", "-l", library, HERE.parent
        )
        return library

    def _reported(self) -> Figures:
        return json.loads((self.work / "stdout").read_text().splitlines()[-1])
