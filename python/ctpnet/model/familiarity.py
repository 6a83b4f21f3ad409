"""How like the training cells a cell is.

A cell is strange to the degree that it expresses genes which no kind of training cell does, or
expresses a gene far above every kind. Both are shares of the cell's own counts, so they hardly
depend on its depth or on which genes were measured.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ctpnet.stats.components import with_values

SILENT_SHARE = 3e-5
FOREIGN_FOLD = 3.5
EXCESS_FOLD = 2.0
CHANCE_COUNTS = 2.0
# Pulls cells with few counts, which prove little, towards familiar.
PRIOR_WEIGHT = 40.0


@dataclass(frozen=True)
class Familiarity:
    """What the training cells express.

    Attributes
    ----------
    ceilings
        For each gene of the vocabulary, its highest share of the library in any cluster of
        training cells. NaN for genes that say more about the protocol than about the cell.
    threshold
        The strangeness at which familiarity is 0.5, below which a cell is flagged.
    """

    ceilings: np.ndarray
    threshold: float

    def from_strangeness(self, strangeness: np.ndarray) -> np.ndarray:
        return (1 / (1 + (strangeness / self.threshold) ** 3)).astype(np.float32)


class Strangeness:
    """Measures strangeness for one list of genes. `columns` are their places in the vocabulary."""

    def __init__(self, ceilings: np.ndarray, columns: np.ndarray) -> None:
        of_columns = np.append(ceilings, np.float32("nan"))[columns]
        self._watched = np.isfinite(of_columns).astype(np.float32)
        shortfall = np.log(SILENT_SHARE / (of_columns + 1e-9)) / np.log(FOREIGN_FOLD)
        self._foreign = np.nan_to_num(shortfall.clip(0, 1)).astype(np.float32)
        self._limits = EXCESS_FOLD * np.nan_to_num(ceilings, nan=1.0)

    def __call__(
        self, block: sparse.csr_matrix, selected: sparse.csr_matrix, library: np.ndarray
    ) -> np.ndarray:
        """`block` has the input's columns, and `selected` the network's genes."""
        # Square roots keep a single abundant gene from deciding.
        weights = with_values(block, np.sqrt(block.data))
        strange = weights @ self._foreign + self._excess(selected, library)
        return strange / (weights @ self._watched + PRIOR_WEIGHT)

    def _excess(self, selected: sparse.csr_matrix, library: np.ndarray) -> np.ndarray:
        entries = np.flatnonzero(selected.data > CHANCE_COUNTS)
        per_cell = np.diff(np.searchsorted(entries, selected.indptr))
        cells = np.repeat(np.arange(len(library)), per_cell)
        limits = CHANCE_COUNTS + library[cells] * self._limits.take(selected.indices[entries])
        excess = np.log(np.maximum(selected.data[entries] / limits, 1))
        return np.bincount(cells, excess, len(library))
