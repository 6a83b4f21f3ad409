"""Views of a cell as another experiment might have seen it."""

import numpy as np
from scipy import sparse

from ctpnet.stats.components import keep_entries, with_values

HIDDEN_SHARE = 0.5
BORROWED_LIST_SHARE = 0.5
FEWEST_BORROWED_GENES = 150
LEAST_DEPTH = 0.15


def hide_genes(measured: np.ndarray, lists: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Which genes each group keeps: a random share, or the list that some other set measured.

    Borrowed lists let proteins that were taught on a few genes work on whole transcriptomes.
    """
    kept = measured & (rng.random(measured.shape, np.float32) >= HIDDEN_SHARE)
    if len(lists):
        borrowed = measured & lists[rng.integers(len(lists), size=len(measured))]
        borrows = rng.random(len(measured)) < BORROWED_LIST_SHARE
        borrows &= (measured.mean(axis=1) > 0.5) & (borrowed.sum(axis=1) >= FEWEST_BORROWED_GENES)
        kept[borrows] = borrowed[borrows]
    return kept


def keep_genes(counts: sparse.csr_matrix, kept: np.ndarray) -> sparse.csr_matrix:
    """Drop the counts of hidden genes. `kept` has a row for each equal group of cells."""
    n_groups, n_genes = kept.shape
    per_group = np.diff(counts.indptr[:: counts.shape[0] // n_groups])
    places = counts.indices + np.repeat(np.arange(n_groups, dtype=np.int32) * n_genes, per_group)
    return keep_entries(counts, kept.ravel().take(places, mode="wrap"))


def thin(
    counts: sparse.csr_matrix, depths: np.ndarray, rng: np.random.Generator
) -> sparse.csr_matrix:
    """Sequence each cell less deeply: keep each molecule with the cell's chance in `depths`."""
    chances = np.repeat(depths.astype(np.float32), np.diff(counts.indptr))
    draws = rng.random(counts.nnz, np.float32)
    # Most counts are 1, and need only a coin.
    thinned = (draws < chances * counts.data).astype(np.float32)
    many = np.flatnonzero(counts.data > 1)
    whole = (counts.data[many] + draws[many].clip(max=0.999)).astype(np.int64)
    thinned[many] = rng.binomial(whole, chances[many])
    return keep_entries(with_values(counts, thinned), thinned > 0)
