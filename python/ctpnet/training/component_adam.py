"""Adam for the first layer, along the principal components of the RNA.

Plain Adam moves a rare gene's weights as far as a marker's. This lets genes that vary together
learn together, and the result is still one ordinary layer.
"""

from math import ceil

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ctpnet.model.encoding import Encoding
from ctpnet.stats.components import principal_components, scale_rows
from ctpnet.training.pool import Pool

COMPONENT_CELLS = 8000


class ComponentAdam(torch.optim.Adam):
    """Moves `weights` (genes x units) within the span of `basis` (genes x components)."""

    def __init__(
        self, weights: Tensor, basis: np.ndarray, lr: float, betas: tuple[float, float]
    ) -> None:
        self._weights, self._basis = weights, weights.new_tensor(basis)
        self._move = weights.new_zeros(basis.shape[1], weights.shape[1])
        super().__init__([self._move], lr, betas, fused=True)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        if self._weights.grad is None:
            return
        self._move.grad = self._basis.T @ self._weights.grad
        super().step()
        self._weights.addmm_(self._basis, self._move)
        self._move.zero_()


def rna_components(pool: Pool, encoding: Encoding, n_components: int) -> np.ndarray:
    """Loadings of the network's input, genes x components."""
    n_sets, cells = len(pool.sizes), []
    for index in range(n_sets):
        _, sample = pool.encoded_sample(index, encoding, ceil(COMPONENT_CELLS / n_sets))
        cells.append(scale_rows(sample.values, 1 / np.asarray(sample.lengths)))
    return principal_components(sparse.vstack(cells, format="csr"), n_components)[1]
