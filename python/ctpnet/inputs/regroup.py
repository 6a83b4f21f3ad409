"""Turn a matrix that is stored gene by gene, or in any order, into rows of cells."""

import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import numpy as np
from scipy import sparse

from ctpnet.errors import InputError
from ctpnet.inputs.matrices import RowReader, banded, wrap_csr

BAND_CELLS = 2048
ENTRIES_AT_ONCE = 2**22
BYTES_IN_MEMORY = 2**26
ENTRY = np.dtype([("cell", np.uint16), ("gene", np.int32), ("value", np.float32)])


class Regrouped:
    """Entries sorted into bands of cells in one pass. Large matrices go to a temporary file."""

    def __init__(self, n_cells: int, resources: ExitStack) -> None:
        self._edges = np.append(np.arange(0, n_cells, BAND_CELLS), n_cells)
        self._file = resources.enter_context(
            tempfile.SpooledTemporaryFile(BYTES_IN_MEMORY)  # noqa: SIM115
        )
        self._offsets: list[np.ndarray] = []

    def add(self, piece: Any, first_gene: int = 0) -> None:
        """Add a sparse piece that spans all cells."""
        piece = piece.tocsr()
        entries = np.empty(piece.nnz, ENTRY)
        within_band = (np.arange(piece.shape[0]) % BAND_CELLS).astype(np.uint16)
        entries["cell"] = np.repeat(within_band, np.diff(piece.indptr))
        entries["gene"] = piece.indices + first_gene
        entries["value"] = piece.data
        bounds = piece.indptr[self._edges].astype(np.int64) * ENTRY.itemsize
        self._offsets.append(self._file.tell() + bounds)
        try:
            self._file.write(entries.view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"Sorting this matrix by cell needs {ENTRY.itemsize} bytes a value in "
                f"{tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a folder with room."
            ) from error

    def reader(self, n_genes: int) -> RowReader:
        def load(band: int) -> sparse.csr_matrix:
            stored = bytearray()
            for offsets in self._offsets:
                self._file.seek(offsets[band])
                stored += self._file.read(offsets[band + 1] - offsets[band])
            entries = np.frombuffer(stored, ENTRY)
            return sparse.csr_matrix(
                (entries["value"], (entries["cell"], entries["gene"])),
                shape=(self._edges[band + 1] - self._edges[band], n_genes),
            )

        return banded(load, self._edges)


def regroup(pieces: Iterable[Any], shape: tuple[int, int], resources: ExitStack) -> RowReader:
    """Rows of the sum of sparse pieces that each have the whole matrix's shape."""
    regrouped = Regrouped(shape[0], resources)
    for piece in pieces:
        regrouped.add(piece)
    return regrouped.reader(shape[1])


def regroup_csc(group: Any, shape: tuple[int, int], resources: ExitStack) -> RowReader:
    """Rows of a CSC matrix in a file, which is read once."""
    regrouped = Regrouped(shape[0], resources)
    indptr = group["indptr"][:].astype(np.int64)
    cuts = np.searchsorted(indptr, np.arange(ENTRIES_AT_ONCE, indptr[-1], ENTRIES_AT_ONCE))
    edges = np.unique([0, *cuts, shape[1]])
    for first, last in zip(edges[:-1], edges[1:], strict=True):  # noqa: RUF007
        span = slice(int(indptr[first]), int(indptr[last]))
        offsets = indptr[first : last + 1] - indptr[first]
        genes = wrap_csr(group["data"][span], group["indices"][span], offsets, shape[0])
        regrouped.add(genes.T, first)
    return regrouped.reader(shape[1])
