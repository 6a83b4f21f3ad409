"""The training sets side by side, in one model's genes and proteins."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ctpnet.errors import InputError
from ctpnet.model.encoding import Encoding, Expression
from ctpnet.stats.components import ColumnMover
from ctpnet.training.sets import TrainingSet

MOST_ENTRIES_IN_MEMORY = 100_000_000
SAMPLE_CELLS = 2000


@dataclass(frozen=True)
class Pool:
    """Cells of all sets, one set after another.

    Attributes
    ----------
    counts
        Cells x the network's genes; mapped from disk when large.
    starts
        The first cell of each set, and then the number of cells.
    measured
        Sets x genes.
    panels, staining
        For each set, its proteins' places in the model, and its cells' `log1p` antibody counts.
    """

    counts: sparse.csr_matrix
    starts: np.ndarray
    measured: np.ndarray
    panels: list[np.ndarray]
    staining: list[np.ndarray]
    n_proteins: int

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    def take(self, cells: np.ndarray) -> sparse.csr_matrix:
        taken = self.counts[cells]
        taken.indices, taken.indptr = (
            a.astype(np.int32, copy=False) for a in (taken.indices, taken.indptr)
        )
        return taken

    def sample_of(self, index: int, size: int = SAMPLE_CELLS) -> np.ndarray:
        """Evenly spaced cells of one set, counted from its first."""
        return np.unique(np.linspace(0, self.sizes[index] - 1, size).astype(int))

    def encoded_sample(
        self, index: int, encoding: Encoding, size: int = SAMPLE_CELLS
    ) -> tuple[np.ndarray, Expression]:
        cells = self.sample_of(index, size)
        return cells, encoding.encode(self.take(self.starts[index] + cells), self.measured[[index]])

    def targets(self, sets: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Groups x cells x proteins, for `cells` counted within each group's set."""
        targets = np.full((*cells.shape, self.n_proteins), np.nan, np.float32)
        for group, index in enumerate(sets):
            targets[group][:, self.panels[index]] = self.staining[index][cells[group]]
        return targets


def pool_sets(
    sets: list[TrainingSet], targets: list[np.ndarray], measured: np.ndarray, proteins: list[str]
) -> Pool:
    """`targets` gives, for each set and each of its columns, its place in the vocabulary or -1."""
    n_genes = measured.shape[1]
    movers = (ColumnMover(np.where(places < n_genes, places, -1), n_genes) for places in targets)
    blocks = (move(block) for one, move in zip(sets, movers, strict=True) for block in one.blocks())
    try:
        counts = _stack_spilling(blocks, n_genes)
    except OSError as error:
        raise InputError(
            f"The training counts could not be kept in {tempfile.gettempdir()}: {error.strerror}. "
            "Set TMPDIR to a folder with room."
        ) from error
    place = {name: index for index, name in enumerate(proteins)}
    return Pool(
        counts=counts,
        starts=np.cumsum([0, *map(len, sets)]),
        measured=measured,
        panels=[np.array([place[name] for name in one.antibodies], int) for one in sets],
        staining=[np.log1p(one.antibodies.to_numpy(np.float32)) for one in sets],
        n_proteins=len(proteins),
    )


def _stack_spilling(blocks: Iterable[sparse.csr_matrix], n_genes: int) -> sparse.csr_matrix:
    """Stack through unnamed temporary files, and leave the result there if it is large."""
    lengths = []
    with tempfile.TemporaryFile() as data, tempfile.TemporaryFile() as indices:
        for block in blocks:
            data.write(block.data.astype(np.float32, copy=False))
            indices.write(block.indices.astype(np.int64))  # scipy wants one type for both indices
            lengths.append(np.diff(block.indptr))
        indptr = np.concatenate([[0], *lengths]).cumsum(dtype=np.int64)
        stacked = sparse.csr_matrix((len(indptr) - 1, n_genes), dtype=np.float32)
        for file, name, dtype in ((data, "data", np.float32), (indices, "indices", np.int64)):
            file.seek(0)
            large = indptr[-1] > MOST_ENTRIES_IN_MEMORY
            setattr(
                stacked, name, np.memmap(file, dtype, "r") if large else np.fromfile(file, dtype)
            )
    stacked.indptr = indptr
    return stacked
