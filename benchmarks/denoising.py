"""Time the denoisers side by side on pbmc1k, and compare their values with the original's.

    CTPNET_DATA=... python benchmarks/denoising.py [--methods native,saverx,scvi]

Each method runs in a new process. Seconds cover the call to `denoise_matrix`; memory is the
peak resident size of that process or of its largest child. An error is the median over genes
of sum |estimate - original| / sum original. With --thin, a fifth of the molecules is set aside
and each estimate is scored on them.
"""

import argparse
import os
import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_matrix
from scipy.special import xlogy

from ctpnet.denoising.methods import denoise_matrix
from ctpnet.denoising.shrinkage import fit_priors

SET_ASIDE = 0.2


def pbmc1k(folder: Path, cells: int | None, genes: int | None) -> tuple[csr_matrix, list[str]]:
    """The counts after the paper's filters, and the gene ids."""
    with warnings.catch_warnings(action="ignore"):
        data = anndata.read_h5ad(folder / "paired/pbmc1k.h5ad")
    counts = csr_matrix(data.X, dtype=np.float32)
    counts = counts[counts.getnnz(axis=1) >= 200]
    columns = np.flatnonzero(np.ravel(counts.sum(axis=0)) >= 10)
    columns = np.sort(np.random.default_rng(0).permutation(columns)[:genes])
    return counts[:cells][:, columns], data.var["gene_ids"].iloc[columns].tolist()


def measure(
    method: str, counts: csr_matrix, genes: list[str], cores: int
) -> tuple[np.ndarray, dict[str, float]]:
    torch.set_num_threads(cores)
    options = {"cores": cores} if method == "saverx" else {}
    start = time.perf_counter()
    estimate = denoise_matrix(counts, genes, method=method, device="cpu", **options)
    seconds = time.perf_counter() - start
    peak = max(
        resource.getrusage(who).ru_maxrss
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    return estimate, {
        "seconds": seconds,
        "peak GB": peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024),
    }


def median_error(estimate: np.ndarray, original: np.ndarray) -> float:
    totals = original.sum(axis=0)
    return float(
        np.median(np.abs(estimate - original).sum(axis=0)[totals > 0] / totals[totals > 0])
    )


def gain_on_set_aside(estimate: np.ndarray, kept: csr_matrix, aside: np.ndarray) -> float:
    """Poisson log-likelihood per value, over that of a constant per gene."""
    libraries, totals = np.asarray(kept.sum(axis=1)), np.asarray(kept.sum(axis=0))
    expected = libraries / libraries.mean() * SET_ASIDE / (1 - SET_ASIDE)
    ours, constant = estimate * expected, totals / len(libraries) * expected
    seen = (libraries > 0) & (totals > 0)
    return float(np.mean(xlogy(aside[seen], ours[seen] / constant[seen]) - (ours - constant)[seen]))


def shrinkage_error(stored: np.lib.npyio.NpzFile) -> float:
    y, mu, sizes = (
        torch.tensor(stored[k]).float() for k in ("counts", "prior_mean", "size_factor")
    )
    estimate = fit_priors(y, mu, sizes).posterior_mean(y.T, mu.T, sizes)
    return median_error(estimate.numpy(), stored["estimate"].T)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--methods", default="native,saverx")
    parser.add_argument("--cells", type=int, help="use only the first cells")
    parser.add_argument("--genes", type=int, help="use only this many random genes")
    parser.add_argument("--cores", type=int, default=2, help="given to every method")
    parser.add_argument("--thin", action="store_true", help="score on molecules set aside")
    arguments = parser.parse_args()
    folder = Path(os.environ["CTPNET_DATA"])
    stored = np.load(folder / "saverx/pbmc1k_original.npz")
    counts, genes = pbmc1k(folder, arguments.cells, arguments.genes)
    if arguments.thin:
        aside = np.random.default_rng(0).binomial(counts.toarray().astype(int), SET_ASIDE)
        counts = csr_matrix(counts - aside, dtype=np.float32)
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[name] = str(arguments.cores)

    estimates, rows = {}, {}
    for method in arguments.methods.split(","):
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
            job = process.submit(measure, method, counts, genes, arguments.cores)
            estimates[method], rows[method] = job.result()

    # The stored output is of all cells, for 800 of the genes.
    columns = pd.Index(genes).get_indexer(stored["gene_ids"])
    comparable = not (arguments.cells or arguments.genes or arguments.thin)
    for method, estimate in estimates.items():
        row = rows[method]
        if "saverx" in estimates:
            row["times as fast"] = rows["saverx"]["seconds"] / row["seconds"]
            row["error, this run"] = median_error(estimate, estimates["saverx"])
        if comparable:
            row["error, stored"] = median_error(estimate[:, columns], stored["estimate"].T)
        if arguments.thin:
            row["gain on set aside"] = gain_on_set_aside(estimate, counts, aside)

    print(f"{counts.shape[0]} cells x {counts.shape[1]} genes, {arguments.cores} cores")
    print(pd.DataFrame(rows).T.to_string(float_format="{:.4g}".format))
    original = stored["estimate"].T
    print(f"Error of a constant per gene, stored: {median_error(original.mean(0), original):.3f}")
    print(f"Error of the shrinkage alone, given the stored priors: {shrinkage_error(stored):.2g}")


if __name__ == "__main__":
    main()
