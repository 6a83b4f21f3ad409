"""Fill an h5ad file or a zarr store block by block."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
import pandas as pd
from anndata.io import write_elem
from pandas.api.types import union_categoricals

if TYPE_CHECKING:
    from ctpnet.outputs.writers import Rows

CHUNK_CELLS = 16384


class _Filler:
    """Appends to one float32 array in whole chunks, since zarr rewrites a partial one."""

    def __init__(self, root: Any, key: str, shape: tuple[int, ...]) -> None:
        if isinstance(root, h5py.Group):
            self._array = root.create_dataset(key, shape, np.float32)
        else:
            chunks = (max(1, min(CHUNK_CELLS, shape[0])), *(max(1, n) for n in shape[1:]))
            self._array = root.create_array(key, shape=shape, dtype="f4", chunks=chunks)
        _mark(self._array, "array", "0.2.0")
        self._buffer = np.empty((min(CHUNK_CELLS, shape[0]), *shape[1:]), np.float32)
        self._written = self._waiting = 0

    def append(self, values: np.ndarray) -> None:
        while len(values):
            taken = min(len(values), len(self._buffer) - self._waiting)
            self._buffer[self._waiting : self._waiting + taken] = values[:taken]
            self._waiting += taken
            values = values[taken:]
            stop = self._written + self._waiting
            if self._waiting == len(self._buffer) or stop == self._array.shape[0]:
                ready = self._buffer[: self._waiting]
                ready[np.isnan(ready)] = 0
                self._array[self._written : stop] = ready
                self._written, self._waiting = stop, 0


def write_store(
    path: Path,
    blocks: Iterable["Rows"],
    *,
    n_cells: int,
    var: pd.DataFrame,
    uns: Callable[[], dict[str, Any]],
) -> None:
    with _open_store(path) as root:
        _mark(root, "anndata", "0.1.0")
        for key in ("layers", "obsm", "obsp", "varm", "varp"):
            write_elem(root, key, {})
        write_elem(root, "var", _portable(var))
        fillers = {"X": _Filler(root, "X", (n_cells, len(var)))}
        obs = []
        for rows in blocks:
            arrays = {"X": rows.values}
            arrays |= {f"layers/{key}": values for key, values in rows.layers.items()}
            arrays |= {f"obsm/{key}": values for key, values in rows.obsm.items()}
            for key, values in arrays.items():
                if key not in fillers:
                    fillers[key] = _Filler(root, key, (n_cells, *values.shape[1:]))
                fillers[key].append(values)
            columns = {name: column.array for name, column in rows.obs.items()}
            obs.append(_portable(pd.DataFrame(columns, index=rows.cells.rename(None))))
        write_elem(root, "obs", _joined(obs))
        write_elem(root, "uns", uns())


@contextmanager
def _open_store(path: Path) -> Iterator[Any]:
    if path.suffix.lower() == ".h5ad":
        # Through a Python file, a full disk is an ordinary OSError and HDF5 closes cleanly.
        with path.open("w+b") as stream, h5py.File(stream, "w") as file:
            yield file
        return
    import zarr

    # Format 2 is the one that every anndata reads.
    root = zarr.open_group(path, mode="w", zarr_format=2)
    yield root
    zarr.consolidate_metadata(root.store)


def _mark(element: Any, kind: str, version: str) -> None:
    element.attrs.update({"encoding-type": kind, "encoding-version": version})


def _portable(frame: pd.DataFrame) -> pd.DataFrame:
    """Text as categories of plain objects, since older readers lack pandas' string type."""
    columns = {}
    for name, column in frame.items():
        columns[name] = column.array
        if not pd.api.types.is_numeric_dtype(column):
            values = pd.Categorical(column)
            columns[name] = values.rename_categories(values.categories.astype(object))
    return pd.DataFrame(columns, index=frame.index.astype(object))


def _joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    if not frames:
        return pd.DataFrame(index=pd.Index([], dtype=object))
    columns = {}
    for name, first in frames[0].items():
        parts = [frame[name] for frame in frames]
        categorical = isinstance(first.dtype, pd.CategoricalDtype)
        columns[name] = union_categoricals(parts) if categorical else np.concatenate(parts)
    names = pd.Index(np.concatenate([frame.index for frame in frames]), dtype=object)
    return _portable(pd.DataFrame(columns, index=names))
