"""How much of each antibody's signal is common with RNA."""

import numpy as np
import pandas as pd

from ctpnet.joint.canonical import orthonormal_basis
from ctpnet.stats.scores import mean_of_others

TINY = 1e-12


def common_share(rna: np.ndarray, proteins: pd.DataFrame) -> pd.Series:
    """The leave-one-out partial R2 of `log1p(count)` on the RNA's components.

    As in `specific_r`, the mean of the other antibodies is held fixed rather than subtracted,
    which would lend a dead antibody the panel's signal. The tilted common part is not used: it
    holds some of the antibodies' own noise, and would explain that too.
    """
    counts = proteins.to_numpy(np.float64)
    constant = np.full((len(rna), 1), len(rna) ** -0.5)
    with_rna = np.hstack([constant, orthonormal_basis(rna)])
    logged, others = np.log1p(counts), mean_of_others(counts)
    before, after = (_left_out_error(logged, others, basis) for basis in (constant, with_rna))
    shares = (1 - (after + TINY) / (before + TINY)).clip(0, 1)
    return pd.Series(shares, pd.Index(proteins.columns, name="protein"), name="common_share")


def _left_out_error(targets: np.ndarray, others: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Of least squares on an orthonormal basis and each target's own column of `others`."""
    targets, others = (values - basis @ (basis.T @ values) for values in (targets, others))
    others = others / np.sqrt((others**2).sum(axis=0) + TINY)
    residuals = targets - others * (others * targets).sum(axis=0)
    leverage = (basis**2).sum(axis=1, keepdims=True) + others**2
    return ((residuals / (1 - leverage).clip(1e-6)) ** 2).sum(axis=0)
