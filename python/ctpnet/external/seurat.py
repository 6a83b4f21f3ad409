"""Seurat's anchor transfer, the peer that the paper compares with."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from ctpnet.errors import InputError, require_choice
from ctpnet.external.r import NamedMatrix, call_r_function, numbered, require_package, snippet

# A k_filter of 0 stands for Seurat's NA: no filter.
SETTINGS: dict[str, dict[str, Any]] = {
    "current": {"k_filter": 0, "nn_method": "annoy"},
    "v3": {"k_filter": 200, "nn_method": "rann"},
}
USUAL_SIZES = {"dims": 30, "k_anchor": 5, "k_score": 30, "k_weight": 50}
FEWEST_CELLS = 6


def anchor_transfer(
    reference: csr_matrix,
    reference_proteins: np.ndarray,
    query: csr_matrix,
    genes: Sequence[str],
    *,
    settings: str = "current",
) -> tuple[np.ndarray, dict]:
    """Transfer proteins to the query with `FindTransferAnchors` and `TransferData`.

    Parameters
    ----------
    reference, query
        Counts, cells x `genes`.
    reference_proteins
        Reference cells x proteins, already transformed. They are transferred as given.
    genes
        The genes of both matrices.
    settings
        "current" for today's defaults, or "v3" for the anchor filter and exact neighbour
        search of Seurat 3.

    Returns
    -------
    Query cells x proteins, and a record of the run: `settings`, `seurat_version`, `anchors`,
    the values used for `dims`, `k_anchor`, `k_score`, `k_filter` (0 for none) and `k_weight`,
    and under `lowered` those that few cells or few anchors forced below their usual value.
    """
    require_choice("settings", settings, SETTINGS)
    _check_shapes(reference, reference_proteins, query, genes)
    require_package("Seurat")
    # Seurat rewrites or refuses many real names, and needs none of them here.
    features = numbered("gene", len(genes))
    cells = numbered("reference", reference.shape[0])
    proteins = np.asarray(reference_proteins)
    result = call_r_function(
        snippet("anchor_transfer"),
        reference=NamedMatrix(reference, cells, features),
        proteins=NamedMatrix(proteins, cells, numbered("protein", proteins.shape[1])),
        query=NamedMatrix(query, numbered("query", query.shape[0]), features),
        **SETTINGS[settings],
    )
    used = {name: int(value[0]) for name, value in result["used"].items()}
    usual = USUAL_SIZES | SETTINGS[settings]
    record = {
        "settings": settings,
        "seurat_version": result["version"][0],
        "anchors": int(result["anchors"][0]),
        **used,
        "lowered": [name for name, value in used.items() if value < usual[name]],
    }
    return result["predicted"].astype(np.float32), record


def _check_shapes(
    reference: csr_matrix, proteins: np.ndarray, query: csr_matrix, genes: Sequence[str]
) -> None:
    if not reference.shape[1] == query.shape[1] == len(genes):
        raise InputError(
            f"The reference has {reference.shape[1]} genes and the query {query.shape[1]}, but "
            f"{len(genes)} are named. Give both as cells x the same genes."
        )
    if proteins.ndim != 2 or len(proteins) != reference.shape[0]:
        raise InputError(
            f"The proteins must be {reference.shape[0]} reference cells x proteins, "
            f"not of shape {proteins.shape}."
        )
    if min(reference.shape[0], query.shape[0]) < FEWEST_CELLS:
        raise InputError(
            f"Anchor transfer needs at least {FEWEST_CELLS} cells in the reference and the query."
        )
