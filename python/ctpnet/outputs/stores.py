"""Fill an h5ad file or a zarr store block by block."""

import math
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
CHUNK_VALUES = 2**22


class _Filler:
    """Appends to one array in whole chunks, since zarr rewrites a partial one."""

    def __init__(self, root: Any, key: str, shape: tuple[int, ...], *, text: bool = False) -> None:
        widest = max(1, CHUNK_VALUES // max(1, math.prod(shape[1:])))
        chunks = (min(CHUNK_CELLS, widest, shape[0]), *shape[1:])
        if isinstance(root, h5py.Group):
            self._array = root.create_dataset(key, shape, h5py.string_dtype() if text else "f4")
        else:
            self._array = root.create_array(
                key, shape=shape, dtype=str if text else "f4", chunks=[max(1, n) for n in chunks]
            )
        _mark(self._array, "string-array" if text else "array", "0.2.0")
        self._buffer = np.empty(chunks, object if text else np.float32)
        self._written = self._waiting = 0

    def append(self, values: np.ndarray) -> None:
        while len(values):
            taken = min(len(values), len(self._buffer) - self._waiting)
            self._buffer[self._waiting : self._waiting + taken] = values[:taken]
            self._waiting += taken
            values = values[taken:]
            stop = self._written + self._waiting
            if self._waiting == len(self._buffer) or stop == self._array.shape[0]:
                self._array[self._written : stop] = self._buffer[: self._waiting]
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
        described = {name: _portable(column) for name, column in var.items()}
        write_elem(root, "var", pd.DataFrame(described, index=var.index.astype(object)))
        fillers = {"X": _Filler(root, "X", (n_cells, len(var)))}
        obs = root.create_group("obs")
        names = _Filler(obs, "_index", (n_cells,), text=True)
        columns: dict[str, list[Any]] = {}
        for rows in blocks:
            arrays = {"X": rows.values}
            arrays |= {f"layers/{key}": values for key, values in rows.layers.items()}
            arrays |= {f"obsm/{key}": values for key, values in rows.obsm.items()}
            for key, values in arrays.items():
                if key not in fillers:
                    fillers[key] = _Filler(root, key, (n_cells, *values.shape[1:]))
                fillers[key].append(np.where(np.isnan(values), 0, values))
            names.append(rows.cells.to_numpy(object))
            for name, column in rows.obs.items():
                columns.setdefault(str(name), []).append(_portable(column))
        for name, parts in columns.items():
            write_elem(obs, name, _joined(parts))
        _mark(obs, "dataframe", "0.2.0")
        obs.attrs.update({"_index": "_index", "column-order": list(columns)})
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


def _portable(column: pd.Series) -> Any:
    """Text as categories of plain objects, since older readers lack pandas' string type."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(copy=True)
    values = pd.Categorical(column)
    return pd.Categorical.from_codes(values.codes, values.categories.astype(object))


def _joined(parts: list[Any]) -> Any:
    if isinstance(parts[0], pd.Categorical):
        return _portable(pd.Series(union_categoricals(parts)))
    return np.concatenate(parts)
