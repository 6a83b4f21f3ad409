"""Denoising by scVI, through scvi-tools with its default model."""

import logging
import signal
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_matrix

from ctpnet.errors import InputError
from ctpnet.runtime import progress

BLOCK_CELLS = 256
POSTERIOR_DRAWS = 10


@contextmanager
def scvi_session(seed: int) -> Iterator[Any]:
    """Yield the `scvi` module, quiet and seeded, and put torch's random state back after."""
    with warnings.catch_warnings(), torch.random.fork_rng(range(torch.cuda.device_count())):
        warnings.simplefilter("ignore")
        try:
            import scvi
        except ImportError as error:
            raise InputError("This method needs scvi-tools: pip install scvi-tools") from error
        loggers = [logging.getLogger(name) for name in ("scvi", "lightning.pytorch")]
        levels = [logger.level for logger in loggers]
        torch.manual_seed(seed)
        try:
            for logger in loggers:
                logger.setLevel(logging.ERROR)
            yield scvi
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)


def train_quietly(model: Any, device: torch.device, **options: Any) -> None:
    """`model.train` on `device`, with our progress bar and no files left."""
    from lightning.pytorch.callbacks import LambdaCallback

    def advance(trainer: Any, _: Any) -> None:
        bar.total = trainer.max_epochs
        bar.update()

    handler = signal.getsignal(signal.SIGINT)
    with (
        tempfile.TemporaryDirectory(prefix="ctpnet-") as folder,
        progress(0, f"Training {type(model).__name__}", "epochs") as bar,
    ):
        try:
            model.train(
                accelerator=device.type,
                devices=1 if device.index is None or device.type == "cpu" else [device.index],
                enable_progress_bar=False,
                callbacks=[LambdaCallback(on_train_epoch_end=advance)],
                default_root_dir=folder,
                **options,
            )
        except SystemExit as error:
            # Lightning answers Ctrl-C by ignoring the next one and ending the program.
            if not isinstance(error.__context__, KeyboardInterrupt):
                raise
            signal.signal(signal.SIGINT, handler)
            raise KeyboardInterrupt from None


def scvi_expression(
    counts: csr_matrix,
    keep: np.ndarray,
    result: np.ndarray,
    *,
    seed: int,
    device: torch.device,
    epochs: int | None = None,
) -> dict[str, Any]:
    """Fill `result` with the kept genes' expected shares of each cell, and return a record."""
    from anndata import AnnData

    with scvi_session(seed) as scvi:
        cells = AnnData(counts.astype(np.float32, copy=False))
        scvi.model.SCVI.setup_anndata(cells)
        # Without zero inflation, the decoder's mean is the expected count.
        model = scvi.model.SCVI(cells, gene_likelihood="nb")
        train_quietly(
            model,
            device,
            max_epochs=None if epochs is None else int(epochs),
            train_size=1.0,
            shuffle_set_split=False,
            # A last batch of one cell cannot be normalised.
            batch_size=next(size for size in range(128, 256) if cells.n_obs % size != 1),
        )
        for rows in np.split(np.arange(cells.n_obs), range(BLOCK_CELLS, cells.n_obs, BLOCK_CELLS)):
            result[rows] = model.get_normalized_expression(
                indices=rows, n_samples=POSTERIOR_DRAWS, return_numpy=True
            )[:, keep]
        return {"version": scvi.__version__, "epochs": len(model.history["elbo_train"])}
