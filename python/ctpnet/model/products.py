"""The product of sparse or dense cells with a table of weights."""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag


def product(values: sparse.csr_matrix | np.ndarray, table: Tensor) -> Tensor:
    """`values @ table`, with a gradient for the table. The cost follows the non-zeros."""
    if isinstance(values, np.ndarray):
        return torch.as_tensor(values, device=table.device) @ table
    return _SparseProduct.apply(values, table)


class _SparseProduct(torch.autograd.Function):
    """embedding_bag's own gradient sorts the indices; transposing the cells is much quicker."""

    @staticmethod
    def forward(context: Any, values: sparse.csr_matrix, table: Tensor) -> Tensor:
        context.values = values
        return _sum_rows(values, table.detach())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:  # type: ignore[override]
        return None, _sum_rows(context.values.tocsc(), gradient.contiguous())


def _sum_rows(compressed: sparse.csr_matrix | sparse.csc_matrix, table: Tensor) -> Tensor:
    indices, offsets, weights = (
        torch.as_tensor(part, device=table.device)
        for part in (compressed.indices, compressed.indptr, compressed.data)
    )
    return embedding_bag(
        indices, table, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    )
