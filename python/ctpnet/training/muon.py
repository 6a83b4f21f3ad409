"""Muon (Jordan et al. 2024): momentum with its singular values evened out.

torch's own computes in bfloat16, which most laptop processors only emulate.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)


class Muon(torch.optim.Optimizer):
    """For the square matrices between hidden layers, which are updated as one stack."""

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        self._velocity = torch.zeros_like(torch.stack(self.param_groups[0]["params"]))

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        gradients = torch.stack([matrix.grad for matrix in group["params"]])
        self._velocity.mul_(MOMENTUM).add_(gradients)
        updates = _orthogonalise(gradients.add_(self._velocity, alpha=MOMENTUM))
        for matrix, update in zip(group["params"], updates, strict=True):
            matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"])


def _orthogonalise(matrices: Tensor) -> Tensor:
    linear, cubic, quintic = NEWTON_SCHULZ
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices
