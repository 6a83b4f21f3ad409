"""The one way in: any input as cells, genes and blocks of verified counts."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ctpnet.errors import InputError, require_choice
from ctpnet.inputs.annotations import features_of, warn_about_protocols
from ctpnet.inputs.dataset import Dataset, Slot, as_names, require_shape
from ctpnet.inputs.features import Features
from ctpnet.inputs.matrices import row_reader, stack, without_duplicates
from ctpnet.inputs.search import find_counts, rna_key, rna_of
from ctpnet.inputs.sources import is_path, open_dataset, reading
from ctpnet.inputs.values import CHOICES, NotCountsError


class Counts:
    """RNA counts, cells x genes, read and verified a block at a time.

    Attributes
    ----------
    cells
        Cell names, in the input's order.
    features
        The genes. Antibodies, hashtags, guides and peaks are left out.
    location
        Where the counts were found, such as "raw.X".
    values
        What was stored there: "counts", "normalized" or "log1p".
    """

    def __init__(
        self, dataset: Dataset, *, layer: str | None, values: str, path: Any = None
    ) -> None:
        require_choice("values", values, CHOICES)
        found = find_counts(dataset, layer, values)
        self.cells: pd.Index = dataset.cells
        var = found.slot.var
        self.features: Features = features_of(var if found.genes.all() else var[found.genes])
        self.location: str = found.slot.location
        self.values: str = found.reading.values
        self._dataset, self._found, self._path = dataset, found, path

    def read(self, start: int, stop: int) -> sparse.csr_matrix:
        """Float32 counts of a range of cells. The block may be a view: never write to it."""
        stop = min(stop, len(self.cells))
        if start >= stop:
            return sparse.csr_matrix((0, len(self.features)), dtype=np.float32)
        with reading(self._path):
            block = without_duplicates(self._found.read(start, stop))
        try:
            return self._found.reading.to_counts(block)
        except NotCountsError as error:
            raise InputError(
                f"{self._dataset.name}: {self.location} was read as values={self.values!r}, but "
                f"cell {self.cells[start + error.cell]!r} holds {error}. Give raw counts for "
                "every cell; if data sets were joined, join their counts."
            ) from None

    def blocks(self, size: int = 2048) -> Iterator[sparse.csr_matrix]:
        """All cells in order, `size` at a time."""
        for start in range(0, len(self.cells), size):
            yield self.read(start, start + size)

    def matrix(self) -> sparse.csr_matrix:
        """All blocks stacked."""
        return stack(list(self.blocks()))

    def obs_column(self, name: str) -> pd.Series | None:
        """One annotation of the cells, or None if there is no such column."""
        with reading(self._path):
            return self._dataset.obs_column(name)


@contextmanager
def open_counts(data: Any, *, layer: str | None = None, values: str = "auto") -> Iterator[Counts]:
    """Find the RNA counts in an object or a file. Files stay open, read-only, in the context.

    Parameters
    ----------
    data
        An AnnData, a MuData, a DataFrame, a path, or `Counts`, which is yielded as it is.
    layer
        Where the counts are: a layer's name, "X" or "raw". By default the values decide.
    values
        "auto", or what the matrix holds: "counts", "normalized" or "log1p".
    """
    if isinstance(data, Counts):
        yield data
        return
    with ExitStack() as resources:
        with reading(data):
            counts = counts_in(open_dataset(data, resources, layer=layer), data, layer, values)
        yield counts


def rna_modality(mdata: Any, layer: str | None) -> tuple[Any, str | None]:
    """The AnnData of a MuData that `open_counts` would read, and the layer within it."""
    with ExitStack() as resources:
        key, layer = rna_key(open_dataset(mdata, resources, layer=layer), layer)
    return mdata.mod[key], layer


def counts_in(dataset: Dataset, data: Any, layer: str | None, values: str) -> Counts:
    """The counts of a data set that was opened from `data`."""
    rna, layer = rna_of(dataset, layer)
    counts = Counts(rna, layer=layer, values=values, path=data if is_path(data) else None)
    warn_about_protocols(rna.obs_levels)
    return counts


def counts_from_blocks(
    read: Callable[[int, int], sparse.csr_matrix],
    *,
    cells: Sequence[str],
    genes: Sequence[str],
    location: str,
    values: str = "auto",
    var: Mapping[str, Any] | None = None,
    obs: Callable[[str], pd.Series | None] = lambda name: None,
) -> Counts:
    """Counts from a function that gives stored values, cells x genes, for a range of cells.

    `read(start, stop)` is only called on the thread that asks for a block. `var` holds columns
    that annotate the genes, and `obs(name)` gives one that annotates the cells, or None.
    """
    table = pd.DataFrame(var, index=as_names(np.atleast_1d(np.asarray(genes, dtype=object))))

    def levels(name: str) -> Iterable[Any]:
        column = obs(name)
        return () if column is None else column.dropna().unique()

    def rows(start: int, stop: int) -> sparse.csr_matrix:
        block = read(start, stop)
        require_shape(f"A block of {location}", block.shape, stop - start, len(table))
        return row_reader(block)(0, stop - start)

    names = as_names(np.atleast_1d(np.asarray(cells, dtype=object)))
    dataset = Dataset("The input", names, [Slot("X", location, table, lambda: rows)], obs, levels)
    return counts_in(dataset, None, None, values)
