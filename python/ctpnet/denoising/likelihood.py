"""Each gene's marginal likelihood as a function of its prior's spread, in a form cheap to search.

A count y is Poisson(s * lambda), and lambda is gamma with mean mu and variance
spread * mu^(1 + power). With t = s * mu^power and alpha = mu^(1 - power) / spread, the negative
log-likelihood is, up to a term that no power or spread changes,

    sum over all cells    alpha * log1p(spread * t)
  + sum where y > 0       y * log1p(spread * t)
  - sum where y > 1       lgamma(alpha + y) - lgamma(alpha) - y * log(alpha)

so the costly term concerns few cells. The whole is smooth in log1p(spread / knee), and a
Chebyshev polynomial through a few exact values stands in for the hundreds that a fit asks for.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

NODES = 16
ANGLES = np.pi * (np.arange(NODES) + 0.5) / NODES
VALUES_TO_COEFFICIENTS = np.cos(np.outer(ANGLES, np.arange(NODES))) * 2 / NODES
VALUES_TO_COEFFICIENTS[:, 0] /= 2
WIDEST_RANGE = 1e6


@dataclass(frozen=True)
class LossCurves:
    """One polynomial per gene. Positions from -1 to 1 stand for spreads from 0 to the largest."""

    coefficients: np.ndarray
    knee: np.ndarray
    width: np.ndarray

    def spread_at(self, position: np.ndarray) -> np.ndarray:
        return self.knee * np.expm1((position + 1) / 2 * self.width)

    def position_of(self, spread: np.ndarray) -> np.ndarray:
        return 2 * np.log1p(spread / self.knee) / self.width - 1

    def __call__(self, spread: np.ndarray) -> np.ndarray:
        """The loss at `spread`, whose last axis runs over the genes."""
        position = self.position_of(spread)
        return np.polynomial.chebyshev.chebval(position, self.coefficients, tensor=False)

    def __getitem__(self, genes: np.ndarray) -> "LossCurves":
        return LossCurves(self.coefficients[:, genes], self.knee[genes], self.width[genes])


def loss_curves(y: Tensor, mu: Tensor, sizes: Tensor, power: int, largest: Tensor) -> LossCurves:
    """Fit the curves to counts `y` and prior means `mu` (genes x cells), up to `largest`."""
    t = sizes * mu**power
    shape = mu ** (1 - power)  # alpha times the spread
    # The loss is nearly straight below the spread at which its first logarithm bends.
    steepest = torch.maximum(t, y / shape).amax(dim=1).double()
    knee = (1 / steepest).clamp(min=largest / WIDEST_RANGE, max=largest)
    width = torch.log1p(largest / knee)

    gene, cell = torch.nonzero((y > 0) & (y != 1), as_tuple=True)
    many, many_shape = y[gene, cell].double(), shape[gene, cell].double()
    losses = []
    for angle in ANGLES:
        spread = knee * torch.expm1((np.cos(angle) + 1) / 2 * width)
        column = spread.float()[:, None]
        logs = (t * column).log1p_().mul_(torch.addcdiv(y, shape, column))
        alpha = many_shape / spread[gene]
        rising = torch.lgamma(alpha + many) - torch.lgamma(alpha) - many * alpha.log()
        losses.append(logs.sum(dim=1).double().index_add_(0, gene, rising, alpha=-1))
    coefficients = VALUES_TO_COEFFICIENTS.T @ torch.stack(losses).cpu().numpy()
    return LossCurves(coefficients, knee.cpu().numpy(), width.cpu().numpy())
