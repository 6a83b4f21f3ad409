"""Weight files in the original cTP-net's layout, and its prediction as that is described."""

import numpy as np
import torch


def original_state(n_genes, n_proteins):
    generator = torch.Generator().manual_seed(0)
    shapes = {"fc1": (1000, n_genes), "fc3": (128, 1000)}
    for index in range(n_proteins):
        shapes |= {f"fc4{index}": (64, 128), f"fc5{index}": (1, 64)}
    state = {}
    for name, shape in shapes.items():
        state[f"{name}.weight"] = torch.randn(shape, generator=generator) / shape[1] ** 0.5
        state[f"{name}.bias"] = torch.randn(shape[0], generator=generator) / 10
    return state


def original_prediction(state, genes, counts, n_proteins):
    """`counts` is a DataFrame of cells x genes."""

    def layer(name, values):
        return values @ state[f"{name}.weight"].numpy().T + state[f"{name}.bias"].numpy()

    picked = counts.reindex(columns=genes, fill_value=0).to_numpy(np.float64)
    values = np.log1p(1e4 * picked / picked.sum(axis=1, keepdims=True))
    shared = layer("fc3", layer("fc1", values).clip(0)).clip(0)
    return np.hstack(
        [layer(f"fc5{i}", layer(f"fc4{i}", shared).clip(0)) for i in range(n_proteins)]
    )
