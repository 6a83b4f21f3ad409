"""What every reader gives: names, and matrices that have not been read yet."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ctpnet.errors import InputError
from ctpnet.inputs.matrices import RowReader

MAX_CELLS = 200_000_000
MAX_FEATURES = 5_000_000
NAMES_AT_ONCE = 2**16


@dataclass(frozen=True)
class Slot:
    """One cells x features matrix. `key` is what `layer=` calls it."""

    key: str
    location: str
    var: pd.DataFrame
    open: Callable[[], RowReader]


@dataclass
class Dataset:
    """Cells, and the places that may hold their counts."""

    name: str
    cells: pd.Index
    slots: list[Slot]
    obs_column: Callable[[str], pd.Series | None] = lambda name: None
    obs_levels: Callable[[str], Iterable[Any]] = lambda name: ()
    obsm: Mapping[str, Callable[[], pd.DataFrame]] = field(default_factory=dict)
    modalities: Mapping[str, Callable[[], "Dataset"]] = field(default_factory=dict)
    marked_by_ctpnet: bool = False


def as_names(values: Any) -> pd.Index:
    """Names as text, whether they were stored as bytes, numbers or categories."""
    if isinstance(values, pd.Index) and values.inferred_type == "string" and not values.hasnans:
        return values
    return pd.Index([_as_text(value) for value in np.asarray(values, dtype=object)], dtype=object)


def read_names(array: Any) -> pd.Index:
    """Names from a file's array, in runs: decoding all at once takes three times the memory."""
    names = np.empty(array.shape[0], object)
    for start in range(0, len(names), NAMES_AT_ONCE):
        run = slice(start, start + NAMES_AT_ONCE)
        names[run] = [_as_text(value) for value in array[run].tolist()]
    return pd.Index(names, dtype=object)


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if pd.isna(value) is True else str(value)


def are_row_numbers(names: pd.Index) -> bool:
    """Whether names only count the rows, as R and pandas do when there are none."""
    first = names[:100].tolist()
    return any(first == [str(start + row) for row in range(len(first))] for start in (0, 1))


def require_size(name: str, n_cells: int, n_features: int) -> None:
    if n_cells > MAX_CELLS:
        raise InputError(
            f"{name} has {n_cells:,} cells, and the limit is {MAX_CELLS:,}. Split it into parts."
        )
    if n_features > MAX_FEATURES:
        raise InputError(
            f"{name} has {n_features:,} features, and the limit is {MAX_FEATURES:,}. "
            "Keep the genes only, and check that the matrix is not transposed."
        )


def require_shape(name: str, shape: Iterable[int], n_cells: int, n_features: int) -> None:
    rows, columns = shape
    if (rows, columns) != (n_cells, n_features):
        raise InputError(
            f"{name} holds values for {rows:,} cells and {columns:,} features, but names for "
            f"{n_cells:,} and {n_features:,}. Its parts do not belong together, or one is cut "
            "short. Export or download the data again."
        )
