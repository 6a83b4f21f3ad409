"""The device to compute on, and progress bars."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from tqdm.auto import tqdm

from ctpnet.errors import InputError

QUIET_SECONDS = 2.0


def choose_device(device: str) -> torch.device:
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        chosen = torch.device(device)
    except RuntimeError as error:
        raise InputError(f"device must be 'auto', 'cpu' or 'cuda', not {device!r}.") from error
    if chosen.type == "cuda" and not torch.cuda.is_available():
        raise InputError("device='cuda' was asked for, but torch finds no GPU. Use device='cpu'.")
    return chosen


@contextmanager
def full_precision() -> Iterator[None]:
    """Switch off TF32, whose rounding would make a cell's values depend on its block."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


def progress(total: int, description: str, unit: str) -> tqdm:
    """A bar on standard error that appears only once the work has proved long."""
    return tqdm(
        total=total, desc=description, unit=f" {unit}", delay=QUIET_SECONDS, mininterval=0.5
    )
