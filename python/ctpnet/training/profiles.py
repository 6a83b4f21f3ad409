"""A summary of one set's genes and antibodies, from a sample of its cells."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ctpnet.inputs.genes import Gene
from ctpnet.stats.components import (
    cluster_cells,
    log_normalize,
    move_columns,
    principal_components,
    row_sums,
    scale_rows,
)
from ctpnet.stats.scores import mean_of_others, specific_r

CELLS_PER_CLUSTER = 50
MOST_CLUSTERS = 10
N_COMPONENTS = 15
# Softens the ratio of variance to mean for genes that are barely expressed.
SHARE_FLOOR = 1e-4
MOST_EXCESS = 3.0


@dataclass(frozen=True)
class Profile:
    """What a set's cells express.

    Attributes
    ----------
    genes
        By symbol: the mean `share` of a cell's counts, the share of cells in which it is
        `detected`, and its `variation` beyond counting noise.
    cluster_counts
        Counts summed over each cluster of cells, clusters x genes.
    signal
        By protein: the specific r of its antibody with a linear prediction from RNA.
    """

    genes: pd.DataFrame
    cluster_counts: np.ndarray
    signal: pd.Series


def profile_cells(
    counts: sparse.csr_matrix, genes: list[Gene | None], antibodies: pd.DataFrame
) -> Profile:
    targets, symbols = pd.factorize(np.array([gene and gene.symbol for gene in genes], object))
    counts = move_columns(counts, targets, len(symbols))
    n_cells, per_count = counts.shape[0], 1 / row_sums(counts).clip(1)
    shares = scale_rows(counts, per_count)
    share = np.asarray(shares.mean(axis=0)).ravel()
    detected = counts.getnnz(axis=0) / n_cells
    noise = per_count @ shares / n_cells
    excess = np.asarray(shares.power(2).mean(axis=0)).ravel() - share**2 - noise
    variation = (excess / (share + SHARE_FLOOR) ** 2).clip(0, MOST_EXCESS) * np.sqrt(detected)
    table = pd.DataFrame({"share": share, "detected": detected, "variation": variation}, symbols)

    components, _ = principal_components(log_normalize(counts), N_COMPONENTS)
    n_clusters = int(np.clip(n_cells // CELLS_PER_CLUSTER, 1, MOST_CLUSTERS))
    _, clusters = np.unique(cluster_cells(components, n_clusters), return_inverse=True)
    members = sparse.csr_matrix((np.ones(n_cells, np.float32), (clusters, np.arange(n_cells))))
    signal = _antibody_signal(components, antibodies.to_numpy())
    return Profile(table, (members @ counts).toarray(), pd.Series(signal, antibodies.columns))


def _antibody_signal(components: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each half of the cells is predicted from the other."""
    others, logged = mean_of_others(counts), np.log1p(counts)
    targets = np.nan_to_num(logged - others - np.nanmean(logged - others, axis=0))
    predicted = np.zeros(counts.shape)
    odd = np.arange(len(counts)) % 2 == 1
    for half in (odd, ~odd):
        predicted[~half] = components[~half] @ np.linalg.lstsq(components[half], targets[half])[0]
    return specific_r(predicted, counts, others)
