"""SAVER's empirical Bayes step: weigh each count against its predicted mean."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ctpnet.denoising.likelihood import LossCurves, loss_curves

# Prior variance = spread * mean^(1 + power): constant CV, Fano factor and variance.
POWERS = (1, 0, -1)
FANO = 0
NEAR_ZERO = 1e-5
FLAT_GAIN = 0.5
IMPLAUSIBLE_LOSS = 10.0
FLAT_GRID = np.expm1(np.expm1((np.arange(100) + 0.5) / 100) / 2)[:, None]
SEARCH_STEPS = np.linspace(0, 1, 17)[:, None]
SEARCH_ROUNDS = 4


@dataclass(frozen=True)
class Priors:
    """A gamma prior per gene: its mean is `gain` times the prediction."""

    gain: Tensor
    power: Tensor
    spread: Tensor

    @staticmethod
    def join(parts: list["Priors"]) -> "Priors":
        columns = zip(*((part.gain, part.power, part.spread) for part in parts), strict=True)
        return Priors(*map(torch.cat, columns))

    def posterior_mean(self, y: Tensor, predicted: Tensor, sizes: Tensor) -> Tensor:
        """Denoise a block of cells x genes. Like SAVER, round up to a multiple of 0.001."""
        mu = predicted * self.gain
        scale = self.spread * torch.where(self.power == FANO, 1, mu)
        scale = torch.where(self.power < FANO, self.spread / mu, scale)
        estimate = (mu + y * scale) / (1 + sizes[:, None] * scale)
        return torch.where(self.gain > 0, estimate.mul_(1000).ceil_().div_(1000), 0)


def fit_priors(y: Tensor, predicted: Tensor, sizes: Tensor) -> Priors:
    """Choose each gene's variance model and spread by marginal likelihood.

    Parameters
    ----------
    y, predicted
        Counts and positive predictions, genes x cells. The predictions' scale does not matter.
    sizes
        Library sizes divided by their mean.
    """
    variance, mean = torch.var_mean(y / sizes, dim=1)
    gain = mean / predicted.mean(dim=1)
    mu = predicted * gain[:, None]
    expressed = mean > 0
    varies = predicted.amax(dim=1) > predicted.amin(dim=1)

    losses, spreads = np.full((2, len(POWERS), len(y)), np.inf)
    for model, power in enumerate(POWERS):
        genes = expressed if power == FANO else expressed & varies
        if not genes.any():
            continue
        upper = (variance[genes].double() / mean[genes].double() ** (1 + power)).clamp(min=1e-9)
        curves = loss_curves(y[genes], mu[genes], sizes, power, upper * FLAT_GRID.max())
        spread = _choose_spread(curves, upper.cpu().numpy())
        fitted = genes.cpu().numpy()
        spreads[model, fitted], losses[model, fitted] = spread, curves(spread)

    best = np.nan_to_num(losses, nan=np.inf).argmin(axis=0)
    chosen = np.take(POWERS, best), spreads[best, np.arange(len(y))]
    return Priors(gain, *(torch.as_tensor(values).to(gain) for values in chosen))


def _choose_spread(curves: LossCurves, upper: np.ndarray) -> np.ndarray:
    """The best spread below `upper`, or the likelihood's mean where zero fits about as well."""
    spread = _minimum(curves, upper)
    least = curves(spread)
    flat = curves(np.minimum(NEAR_ZERO, upper / 100)) - least < FLAT_GAIN
    curves = curves[flat]
    grid = FLAT_GRID * _rise(curves, spread[flat], upper[flat], least[flat] + IMPLAUSIBLE_LOSS)
    losses = curves(grid)
    spread[flat] = np.average(grid, axis=0, weights=np.exp(losses.min(axis=0) - losses))
    return spread


def _minimum(curves: LossCurves, upper: np.ndarray) -> np.ndarray:
    """Search ever finer grids, for all genes at once."""
    low, high = np.full_like(upper, -1), curves.position_of(upper)
    for _ in range(SEARCH_ROUNDS):
        step = (high - low) * SEARCH_STEPS[1]
        best = low + step * curves(curves.spread_at(low + (high - low) * SEARCH_STEPS)).argmin(0)
        low, high = np.maximum(low, best - step), np.minimum(high, best + step)
    return curves.spread_at(best)


def _rise(curves: LossCurves, start: np.ndarray, end: np.ndarray, level: np.ndarray) -> np.ndarray:
    """The spread between `start` and `end` where the loss reaches `level`, or else `end`."""
    low, high = curves.position_of(start), curves.position_of(end)
    for _ in range(16):
        middle = (low + high) / 2
        above = curves(curves.spread_at(middle)) > level
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    return curves.spread_at(high)
