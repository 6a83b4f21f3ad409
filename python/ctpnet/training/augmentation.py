"""Views of a cell as another experiment might have seen it."""

import numpy as np
from scipy import sparse

from ctpnet.stats.components import keep_entries, scale_rows, with_values

BORROWED_LIST_SHARE = 0.5
FEWEST_BORROWED_GENES = 150
LEAST_DEPTH = 0.15
OTHER_PROTOCOL_SHARE = 0.85
MOST_FLATTENING = 0.7
RARE_SHARE, TYPICAL_SHARE, USUAL_GENES = 1e-4, 3e-4, 4000
MOST_AMPLIFICATION = 3.0
LARGEST_FRACTION = 0.999  # Rounding at random must leave whole numbers as they are.


def hide_genes(
    measured: np.ndarray, lists: np.ndarray, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Which genes each group keeps: a random share, or the list that some other set measured.

    Borrowed lists let proteins that were taught on a few genes work on whole transcriptomes.
    """
    kept = measured & (rng.random(measured.shape, np.float32) >= share)
    if len(lists):
        borrowed = measured & lists[rng.integers(len(lists), size=len(measured))]
        borrows = rng.random(len(measured)) < BORROWED_LIST_SHARE
        borrows &= (measured.mean(axis=1) > 0.5) & (borrowed.sum(axis=1) >= FEWEST_BORROWED_GENES)
        kept[borrows] = borrowed[borrows]
    return kept


def vary_capture(
    shares: np.ndarray, n_groups: int, spread: float, rng: np.random.Generator
) -> np.ndarray:
    """How well each group's imagined protocol captures each gene, relative to the real one.

    Genes vary at random, and abundant ones fade as they do when the cytoplasm is lost.
    """
    abundance = np.log((shares * (len(shares) / USUAL_GENES) + RARE_SHARE) / TYPICAL_SHARE)
    logs = spread * rng.standard_normal((n_groups, len(shares)), np.float32)
    logs -= MOST_FLATTENING * rng.random((n_groups, 1), np.float32) * abundance
    return np.exp(logs * (rng.random((n_groups, 1)) < OTHER_PROTOCOL_SHARE))


def resequence(
    counts: sparse.csr_matrix, capture: np.ndarray, rng: np.random.Generator
) -> sparse.csr_matrix:
    """Counts at a random depth. `capture` has a row for each equal group of cells; 0 hides."""
    n_groups, n_genes = capture.shape
    per_group = np.diff(counts.indptr[:: counts.shape[0] // n_groups])
    places = counts.indices + np.repeat(np.arange(n_groups, dtype=np.int32) * n_genes, per_group)
    factors = with_values(counts, capture.ravel().take(places, mode="wrap"))
    counts, factors = (keep_entries(matrix, factors.data > 0) for matrix in (counts, factors))
    chances = scale_rows(factors, rng.uniform(LEAST_DEPTH, 1, counts.shape[0])).data
    drawn = _draw(counts.data, chances.clip(max=1), rng) * chances.clip(1, MOST_AMPLIFICATION)
    drawn = np.floor(drawn + LARGEST_FRACTION * rng.random(len(drawn), np.float32))
    return keep_entries(with_values(counts, drawn), drawn > 0)


def thin(
    counts: sparse.csr_matrix, depths: np.ndarray, rng: np.random.Generator
) -> sparse.csr_matrix:
    """Sequence each cell less deeply: keep each molecule with the cell's chance in `depths`."""
    drawn = _draw(counts.data, np.repeat(depths.astype(np.float32), np.diff(counts.indptr)), rng)
    return keep_entries(with_values(counts, drawn), drawn > 0)


def _draw(counts: np.ndarray, chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Binomial draws, for fractional counts too. Most counts are 1, and need only a coin."""
    coins = rng.random(len(counts), np.float32)
    drawn = (coins < chances * counts).astype(np.float32)
    many = np.flatnonzero(counts > 1)
    whole = (counts[many] + LARGEST_FRACTION * coins[many]).astype(np.int64)
    drawn[many] = rng.binomial(whole, chances[many])
    return drawn
