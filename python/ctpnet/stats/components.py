"""Log-normalisation, principal components and clusters of sparse counts."""

import warnings

import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans2
from scipy.linalg import qr, svd

N_TYPES = 8
N_TYPE_COMPONENTS = 12


def row_sums(matrix: sparse.csr_matrix) -> np.ndarray:
    return matrix @ np.ones(matrix.shape[1], dtype=matrix.dtype)


def with_values(matrix: sparse.csr_matrix, values: np.ndarray) -> sparse.csr_matrix:
    """The same pattern with other values, sharing its index arrays."""
    result = sparse.csr_matrix(matrix.shape, dtype=values.dtype)
    result.data, result.indices, result.indptr = values, matrix.indices, matrix.indptr
    return result


def keep_entries(matrix: sparse.csr_matrix, keep: np.ndarray) -> sparse.csr_matrix:
    """The matrix without the stored entries for which `keep` is false."""
    entries = np.flatnonzero(keep)
    result = sparse.csr_matrix(matrix.shape, dtype=matrix.dtype)
    # mode="wrap" only spares the bounds checks.
    result.data = matrix.data.take(entries, mode="wrap")
    result.indices = matrix.indices.take(entries, mode="wrap")
    result.indptr = np.searchsorted(entries, matrix.indptr).astype(matrix.indices.dtype)
    return result


def move_columns(
    matrix: sparse.csr_matrix, targets: np.ndarray, n_columns: int, *, add_up: bool = True
) -> sparse.csr_matrix:
    """Move each column to its target, or drop it for -1. `add_up` if targets may repeat."""
    moved = sparse.csr_matrix((matrix.shape[0], n_columns), dtype=matrix.dtype)
    moved.data, moved.indptr = matrix.data, matrix.indptr
    moved.indices = targets.astype(np.int32, copy=False).take(matrix.indices, mode="wrap")
    moved = keep_entries(moved, moved.indices >= 0)
    # Adding nothing sums repeated entries, without the sort that sum_duplicates makes.
    return moved + sparse.csr_matrix(moved.shape, dtype=moved.dtype) if add_up else moved


def scale_rows(matrix: sparse.csr_matrix, factors: np.ndarray) -> sparse.csr_matrix:
    values = np.repeat(factors.astype(np.float32), np.diff(matrix.indptr))
    values *= matrix.data
    return with_values(matrix, values)


def log_normalize(
    counts: sparse.csr_matrix, target: float = 1e4, library: np.ndarray | None = None
) -> sparse.csr_matrix:
    """`log1p(counts * target / library)`; the library is the cell's total unless given."""
    library = row_sums(counts) if library is None else library
    result = scale_rows(counts, target / np.where(library > 0, library, 1))
    np.log1p(result.data, out=result.data)
    return result


def principal_components(
    matrix: sparse.csr_matrix, n_components: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Scores (cells x k) and loadings (genes x k) by randomised SVD; centring stays implicit."""
    means = np.asarray(matrix.mean(axis=0))
    width = min(n_components + 10, *matrix.shape)
    basis = np.random.default_rng(seed).standard_normal((matrix.shape[1], width), np.float32)
    for _ in range(4):
        left = qr(matrix @ basis - means @ basis, mode="economic")[0]
        basis = matrix.T @ left - means.T * left.sum(axis=0)
    loadings = svd(basis, full_matrices=False)[0][:, :n_components]
    return matrix @ loadings - means @ loadings, loadings


def cluster_cells(scores: np.ndarray, n_clusters: int, seed: int = 0) -> np.ndarray:
    """k-means labels of cells x components."""
    n_clusters = min(n_clusters, len(np.unique(scores.round(4), axis=0)))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        return kmeans2(scores.astype(np.float64), n_clusters, iter=25, minit="++", seed=seed)[1]


def rna_types(counts: sparse.csr_matrix) -> np.ndarray:
    """A stand-in for cell types: eight k-means clusters on 12 principal components of the RNA."""
    scores, _ = principal_components(log_normalize(counts), N_TYPE_COMPONENTS)
    return cluster_cells(scores, N_TYPES)
