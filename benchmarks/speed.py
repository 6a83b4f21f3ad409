"""The tables of docs/performance.md, as Markdown. Nothing here asserts a time.

    CTPNET_DATA=... python benchmarks/speed.py [PART ...] [--work FOLDER]

features   impute, intervals, train, denoise, importance and evaluate, in Python, the shell and R
readers    each file format
memory     impute against the paper's first layer and Seurat's anchor transfer
r          R against Python
files      a million cells from file to file
start-up   a small file against importing torch and anndata
dask       one worker's rate, and what it means for 100 million cells

Rows are saved in FOLDER/results.json as they come. A part that is run replaces its own rows,
and the tables of all saved parts are printed. The inputs take about 20 GB in FOLDER.
"""

import argparse
import json
import os
import platform
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from speed_runner import Figures, MeasurementError, Runner

Row = dict[str, str]

SMALL, MEDIUM, LARGE = 1000, 30_000, 300_000
INTERFACES = ("Python", "shell", "R")
# A label, the function and its options, and each size with the interfaces that are timed by
# default. --full times all three at every size.
FEATURES: list[tuple[str, str, dict[str, Any], dict[int, tuple[str, ...]]]] = [
    ("impute", "impute", {}, {SMALL: INTERFACES, MEDIUM: INTERFACES, LARGE: ("Python", "shell")}),
    (
        "intervals",
        "impute",
        {"intervals": True},
        {SMALL: (), MEDIUM: INTERFACES, LARGE: ()},
    ),
    (
        "train",
        "train",
        {"steps": 100, "folds": 0},
        {SMALL: INTERFACES, MEDIUM: ("Python",), LARGE: ()},
    ),
    ("denoise", "denoise", {}, {SMALL: INTERFACES}),
    ("importance", "importance", {"rounds": 50}, {SMALL: INTERFACES, MEDIUM: ()}),
    ("evaluate", "evaluate", {}, {SMALL: INTERFACES, MEDIUM: ("Python",), LARGE: ()}),
]
OUTPUTS = {"train": "model.safetensors", "importance": "out.csv", "evaluate": "out.csv"}
# By the suffix of its input: a format's name, and the most cells that make sense for it.
READERS = {
    "h5ad": ("h5ad", LARGE),
    "gzip.h5ad": ("h5ad, gzip", LARGE),
    "csc.h5ad": ("h5ad, CSC", MEDIUM),
    "zarr": ("zarr", LARGE),
    "10x.h5": ("10x h5", LARGE),
    "h5mu": ("h5mu", MEDIUM),
    "mtx": ("10x mtx, gzip", 10_000),
    "loom": ("loom", SMALL),
    "csv": ("csv", SMALL),
}
ATLAS_CELLS = 100_000_000


def cost(figures: Figures) -> str:
    return f"{figures['seconds']:.2f} s, {gigabytes(figures['peak_bytes'])}"


def gigabytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:.2f} GB"


def attempt(measure: Callable[[], Figures]) -> str:
    try:
        return cost(measure())
    except (MeasurementError, FileNotFoundError) as error:
        print(error, file=sys.stderr)
        return "failed"


def features(runner: Runner) -> Iterator[Row]:
    def shell(name: str, n_cells: int, options: dict[str, Any]) -> Figures:
        flags = [f"--{key}" + ("" if to is True else f"={to}") for key, to in options.items()]
        output = runner.output(OUTPUTS.get(name, "out.h5ad"))
        return runner.shell(name, *runner.inputs(f"{n_cells}.h5ad"), "-o", output, *flags)

    ways: dict[str, Callable[..., Figures]] = {
        "Python": partial(runner.python, "feature"),
        "shell": shell,
        "R": lambda name, n_cells, options: runner.r(name, n_cells, "matrix", options),
    }
    for label, name, options, sizes in FEATURES:
        settings = "".join(f", {key}={to}" for key, to in options.items() if to is not True)
        for size, usual in sizes.items():
            n_cells, chosen = runner.cells(size), INTERFACES if runner.full else usual
            if chosen:
                yield {"Feature": label + settings, "Cells": f"{n_cells:,}"} | {
                    way: attempt(partial(ways[way], name, n_cells, options))
                    if way in chosen
                    else ""
                    for way in INTERFACES
                }


def readers(runner: Runner) -> Iterator[Row]:
    cases = [
        (label, runner.cells(size), kind)
        for kind, (label, most) in READERS.items()
        for size in sorted({SMALL, min(MEDIUM, most), most} if runner.full else {min(MEDIUM, most)})
    ]
    paths = runner.inputs(*(f"{n_cells}.{kind}" for _, n_cells, kind in cases))
    for (label, n_cells, _), path in zip(cases, paths, strict=True):
        output = runner.output("out.h5ad")
        yield {
            "Format": label,
            "Cells": f"{n_cells:,}",
            "Reading, in Python": attempt(partial(runner.python, "reader", path)),
            "`ctpnet impute`": attempt(partial(runner.shell, "impute", path, "-o", output)),
        }


def memory(runner: Runner) -> Iterator[Row]:
    sets = {
        "`hao_all_genes`, thinned": ("hao_all_genes", True),
        "`mpal`, mixed": ("mpal", True),
        "`hao_all_genes`": ("hao_all_genes", False),
        "`mpal`": ("mpal", False),
    }
    sizes = runner.cells(MEDIUM), runner.cells(10_000 if runner.full else 3000)
    measured = runner.python("against_peers", list(sets.values()), *sizes)["sets"]
    for label, rates in zip(sets, measured, strict=True):
        yield {
            "Set": label,
            "Genes a cell": f"{rates['genes']:,.0f}",
            "`impute`, cells/s": f"{rates['impute']:,.0f}",
            "ns a non-zero": f"{1e9 / rates['impute'] / rates['genes']:.1f}",
            "Dense layer, cells/s": f"{rates['dense']:,.0f}",
            "Times the layer (aim: 8)": f"{rates['impute'] / rates['dense']:.1f}",
            "Seurat, cells/s": f"{rates['seurat']:,.0f}",
            "Times Seurat (aim: 100)": f"{rates['impute'] / rates['seurat']:,.0f}",
        }


def r_against_python(runner: Runner) -> Iterator[Row]:
    n_cells = runner.cells(100_000)
    python = runner.python("feature", "impute", n_cells, {})["seconds"]
    for container, label in (("matrix", "dgCMatrix"), ("seurat", "Seurat object")):
        r = runner.r("impute", n_cells, container, {})
        yield {
            "From R": label,
            "Cells": f"{n_cells:,}",
            "R": f"{r['seconds']:.2f} s",
            "Python": f"{python:.2f} s",
            "Ratio (aim: under 1.5)": f"{r['seconds'] / python:.2f}",
            "Counts": gigabytes(r["counts_bytes"]),
            # Making a Seurat object sets a higher peak than imputing does.
            "Added to the peak": gigabytes(r["added_bytes"]) if container == "matrix" else "",
        }


def files(runner: Runner) -> Iterator[Row]:
    few, many = runner.cells(100_000), runner.cells(1_000_000)
    predicting = runner.python("feature", "impute", few, {})["seconds"] * many / few
    for kind, output in (("h5ad", "out.h5ad"), ("zarr", "out.zarr"), ("10x.h5", "out.h5ad")):
        paths = runner.inputs(f"{few}.{kind}", f"{many}.{kind}")
        os.sync()  # Otherwise writing the inputs back would be timed too.
        reading = runner.python("library_read", paths[0])["seconds"] * many / few
        small, large = (
            runner.python("command", "impute", path, "-o", runner.output(output)) for path in paths
        )
        yield {
            "File to file": READERS[kind][0],
            "Cells": f"{many:,}",
            "Run": f"{large['seconds']:.1f} s",
            "Reading": f"{reading:.1f} s",
            "Predicting": f"{predicting:.1f} s",
            "Ratio (aim: under 1.5)": f"{large['seconds'] / max(reading, predicting):.2f}",
            "Peak (aim: under 1.5 GB)": gigabytes(large["peak_bytes"]),
            "Times the peak for a tenth (aim: under 1.3)": (
                f"{large['peak_bytes'] / small['peak_bytes']:.2f}"
            ),
        }


def start_up(runner: Runner) -> Iterator[Row]:
    (source,) = runner.inputs(f"{SMALL}.h5ad")
    commands = (
        ("-m", "ctpnet", "--help"),
        ("-c", "import torch, anndata"),
        ("-m", "ctpnet", "impute", source, "-o", runner.output("out.h5ad")),
    )
    rounds = [
        [runner.process(sys.executable, *one)["seconds"] for one in commands] for _ in range(3)
    ]
    usage, imports, run = map(min, zip(*rounds, strict=True))
    yield {
        "`ctpnet --help`": f"{usage:.2f} s",
        "`import torch, anndata`": f"{imports:.2f} s",
        "`ctpnet impute`, 1,000 cells": f"{run:.2f} s",
        "Difference (aim: under 1 s)": f"{run - imports:.2f} s",
    }


def dask(runner: Runner) -> Iterator[Row]:
    n_cells, output = max(runner.cells(100_000), MEDIUM), runner.output("out.zarr")
    source, warm_up = runner.inputs(f"{n_cells}.zarr", f"{SMALL}.zarr")
    rate = (n_cells - SMALL) / runner.python("on_cluster", source, warm_up, output)["seconds"]
    read, written = (
        sum(file.stat().st_size for file in store.rglob("*")) * ATLAS_CELLS / n_cells / 1e9
        for store in (source, output)
    )
    yield {
        "One Dask thread, cells/s": f"{rate:,.0f}",
        "100 million cells, core-hours": f"{ATLAS_CELLS / rate / 3600:.1f}",
        "On 16 cores": f"{ATLAS_CELLS / rate / 16 / 60:.1f} min",
        "On 128 cores": f"{ATLAS_CELLS / rate / 128 / 60:.1f} min",
        "Read": f"{read:,.0f} GB",
        "Written": f"{written:,.0f} GB",
    }


PARTS = {
    "memory": memory,
    "r": r_against_python,
    "files": files,
    "start-up": start_up,
    "dask": dask,
    "features": features,
    "readers": readers,
}


def markdown(rows: list[Row]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def machine() -> str:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    threads = os.environ.get("OMP_NUM_THREADS")
    return (
        f"{platform.system()} {platform.machine()}, cores: {cores}"
        + (f", OMP_NUM_THREADS={threads}" if threads else "")
        + f"; Python {platform.python_version()}, torch {version('torch')}, "
        f"anndata {version('anndata')}."
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="default: all")
    parser.add_argument("--work", type=Path, default=Path("results/speed"), metavar="FOLDER")
    parser.add_argument("--full", action="store_true", help="every interface at every size")
    parser.add_argument("--shrink", type=int, default=1, help="divide the sizes, for a quick check")
    parser.add_argument("--saved", action="store_true", help="only print the saved tables")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")
    if not (options.saved or os.environ.get("CTPNET_DATA")):
        parser.error("set CTPNET_DATA to the data folder")

    runner = Runner(options.work.resolve(), shrink=options.shrink, full=options.full)
    path, failed = runner.work / "results.json", False
    saved = json.loads(path.read_text()) if path.exists() else {}
    for part in [] if options.saved else options.parts or PARTS:
        start, rows = time.perf_counter(), []
        try:
            for row in PARTS[part](runner):
                rows.append(row)
                saved[part] = {"machine": machine(), "rows": rows}
                path.write_text(json.dumps(saved, indent=1))
                print(f"{part}: {' | '.join(row.values())}", file=sys.stderr)
                failed |= "failed" in row.values()
        except (MeasurementError, FileNotFoundError) as error:
            print(f"{part} failed: {error}", file=sys.stderr)
            failed = True
        print(f"{part} took {time.perf_counter() - start:.0f} s.", file=sys.stderr)
    machines = dict.fromkeys(result["machine"] for result in saved.values())
    print(*machines, *(markdown(saved[p]["rows"]) for p in PARTS if p in saved), sep="\n\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
