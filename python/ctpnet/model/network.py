"""The multi-branch network: shared layers, a bottleneck, and a head for each protein."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from ctpnet.model.encoding import Expression
from ctpnet.model.products import product
from ctpnet.stats.components import keep_entries


@dataclass(frozen=True)
class Layout:
    """The sizes of the layers.

    Attributes
    ----------
    width
        Units in the first layer.
    blocks, block_width
        Residual blocks after the first layer, whose output is then the bottleneck.
    bottleneck
        If not 0, a plain ReLU layer of this size stands in for the blocks, as in the paper.
    head_width
        Hidden units in each protein's head; 0 makes the heads linear.
    """

    width: int
    blocks: int = 0
    block_width: int = 0
    bottleneck: int = 0
    head_width: int = 0


PAPER_LAYOUT = Layout(width=1000, bottleneck=128, head_width=64)


class ResidualBlock(nn.Sequential):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__(
            nn.LayerNorm(width), nn.Linear(width, inner), nn.GELU(), nn.Linear(inner, width)
        )

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class Branches(nn.Module):
    """A hidden layer and an output for each protein, computed together."""

    def __init__(self, width: int, n_proteins: int, head_width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, n_proteins * head_width)
        bound = head_width**-0.5
        self.weight = nn.Parameter(torch.empty(n_proteins, head_width).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(n_proteins).uniform_(-bound, bound))

    def forward(self, bottleneck: Tensor) -> Tensor:
        hidden = self.hidden(bottleneck).relu_().unflatten(-1, self.weight.shape)
        return (hidden * self.weight).sum(dim=-1) + self.bias


class Network(nn.Module):
    """Expression in, every protein and the bottleneck out.

    `own_genes` (genes x proteins) marks the genes that encode each protein. They reach it by a
    direct path too, which still works in cell types that training never saw.
    """

    def __init__(
        self,
        layout: Layout,
        n_genes: int,
        n_proteins: int,
        own_genes: sparse.csr_matrix | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.layout, self.own_genes = layout, own_genes
        self.n_embedding = layout.bottleneck or layout.width
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            bound = n_genes**-0.5
            self.first = nn.Parameter(torch.empty(n_genes, layout.width).uniform_(-bound, bound))
            self.first_bias = nn.Parameter(torch.empty(layout.width).uniform_(-bound, bound))
            self.shared = _shared_layers(layout)
            self.heads: Branches | nn.Linear = (
                Branches(self.n_embedding, n_proteins, layout.head_width)
                if layout.head_width
                else nn.Linear(self.n_embedding, n_proteins)
            )
        if own_genes is not None:
            self._own_genes_end = int(np.searchsorted(own_genes.indptr, own_genes.nnz))
            self.own_gain = nn.Parameter(torch.zeros(n_proteins))
            self.shared_own_gain = nn.Parameter(torch.zeros(1))

    def forward(self, expression: Expression) -> tuple[Tensor, Tensor]:
        lengths = None if expression.lengths is None else self._tensor(expression.lengths)
        return self.finish(*self.project(expression), lengths)

    def project(self, expression: Expression) -> tuple[Tensor, Tensor | None]:
        """The two sums that are linear in the genes: the first layer's, and the own genes'."""
        values, centres = expression.values, expression.centres
        first = product(values, self.first)
        own = (
            None
            if self.own_genes is None
            else self._tensor(self._own_part(values) @ self.own_genes)
        )
        if centres is not None:
            first = _less_per_group(first, self._tensor(centres) @ self.first)
            if own is not None:
                own = _less_per_group(own, self._tensor(centres @ self.own_genes))
        return first, own

    def finish(
        self, first: Tensor, own: Tensor | None, lengths: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Proteins and bottleneck from the sums of `project`."""
        if lengths is not None:
            first = first / lengths[..., None]
        bottleneck = self.shared(first + self.first_bias)
        proteins = self.heads(bottleneck)
        if own is not None:
            proteins = torch.addcmul(proteins, own, self.own_gain + self.shared_own_gain)
        return proteins, bottleneck

    def _own_part(self, values: sparse.csr_matrix | np.ndarray) -> sparse.csr_matrix | np.ndarray:
        """Own genes come first in a model, so one comparison drops most entries."""
        if isinstance(values, np.ndarray):
            return values
        return keep_entries(values, values.indices < self._own_genes_end)

    def _tensor(self, values: np.ndarray | sparse.csr_matrix) -> Tensor:
        dense = values if isinstance(values, np.ndarray) else values.toarray()
        return torch.as_tensor(dense, device=self.first.device)


def _shared_layers(layout: Layout) -> nn.Sequential:
    if layout.bottleneck:
        return nn.Sequential(nn.ReLU(), nn.Linear(layout.width, layout.bottleneck), nn.ReLU())
    blocks = [ResidualBlock(layout.width, layout.block_width) for _ in range(layout.blocks)]
    return nn.Sequential(*blocks, nn.LayerNorm(layout.width))


def _less_per_group(cells: Tensor, groups: Tensor) -> Tensor:
    return (cells.unflatten(0, (len(groups), -1)) - groups[:, None]).flatten(0, 1)
