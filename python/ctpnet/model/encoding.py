"""Counts of the model's genes, turned into the network's input without making them dense."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ctpnet.stats.components import log_normalize, row_sums, with_values

SHORTEST_LENGTH = 0.03


@dataclass(frozen=True)
class Expression:
    """The input `(values - centres) / lengths`, kept in parts so that `values` stays sparse.

    Cells come in equal, consecutive groups that share their measured genes; `centres` has a row
    for each group. The paper's recipe has neither centres nor lengths.
    """

    values: sparse.csr_matrix | np.ndarray
    centres: np.ndarray | None = None
    lengths: np.ndarray | None = None


@dataclass(frozen=True)
class Encoding:
    """Log-normalisation to `target` counts a cell.

    Attributes
    ----------
    shares
        Each gene's usual share of a cell's counts, from which the whole library is estimated
        when only some genes were measured. None takes the plain total.
    means
        Each gene's usual log-normalised value. Cells are centred on it, so that an unmeasured
        gene says nothing while a zero does, and are scaled to unit length. None does neither.
    """

    target: float
    shares: np.ndarray | None = None
    means: np.ndarray | None = None

    def library(self, totals: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """Each cell's total, had all genes been measured. `measured` is groups x genes."""
        if self.shares is None:
            return totals
        return totals / _per_cell((measured * self.shares).sum(axis=1).clip(1e-9), len(totals))

    def encode(
        self, counts: sparse.csr_matrix, measured: np.ndarray, library: np.ndarray | None = None
    ) -> Expression:
        library = self.library(row_sums(counts), measured) if library is None else library
        values = log_normalize(counts, self.target, library)
        if self.means is None:
            return Expression(values)
        centres = measured * self.means
        # |x - m|^2 = |x|^2 - 2 x.m + |m|^2
        squares = row_sums(with_values(values, values.data**2)) - 2 * (values @ self.means)
        squares += _per_cell((centres * centres).sum(axis=1), len(squares))
        return Expression(values, centres, np.sqrt(squares.clip(SHORTEST_LENGTH**2)))

    def encode_dense(self, estimates: np.ndarray) -> Expression:
        """Denoised counts, as the paper's recipe takes them."""
        totals = estimates.sum(axis=1, keepdims=True)
        return Expression(np.log1p(estimates * (self.target / np.where(totals > 0, totals, 1))))


def _per_cell(per_group: np.ndarray, n_cells: int) -> np.ndarray:
    return np.repeat(per_group, n_cells // len(per_group))
