"""Tables of counts."""

from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from ctpnet.inputs.dataset import Dataset, Slot, as_names
from ctpnet.inputs.matrices import dense_rows

SUFFIXES = (".csv", ".tsv", ".txt", ".tab")


def from_frame(frame: pd.DataFrame, *, antibodies: bool) -> Dataset:
    var = pd.DataFrame(index=as_names(frame.columns))
    rows = dense_rows(lambda start, stop: frame.iloc[start:stop], frame.shape[1])
    return Dataset("The table", as_names(frame.index), [Slot("X", "table", var, lambda: rows)])


def from_table(path: Path, resources: ExitStack, *, antibodies: bool) -> Dataset:
    frame = pd.read_csv(path, sep="," if ".csv" in path.name else "\t", index_col=0)
    return from_frame(frame.T, antibodies=antibodies)
