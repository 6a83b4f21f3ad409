"""The device, threads and memory to compute with, and progress bars."""

import ctypes
import os
import platform
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import torch
from tqdm.auto import tqdm

from ctpnet.errors import InputError

QUIET_SECONDS = 2.0
MOST_THREADS = 8
# For glibc's mallopt, with the values that glibc itself rises to in an ordinary process.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
ALLOCATOR_LIMITS = {M_TRIM_THRESHOLD: 2**26, M_MMAP_THRESHOLD: 2**25}

Result = TypeVar("Result")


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
    try:
        before = torch.get_float32_matmul_precision()
        choose: Callable[[str], None] = torch.set_float32_matmul_precision
        full = "highest"
    except RuntimeError:  # The program has used torch's newer switch, and the two do not mix.
        before, full = torch.backends.cuda.matmul.fp32_precision, "ieee"
        choose = partial(setattr, torch.backends.cuda.matmul, "fp32_precision")
    choose(full)
    try:
        yield
    finally:
        choose(before)


def map_in_threads(
    function: Callable[..., Result], arguments: Iterable[tuple[Any, ...]]
) -> Iterator[Result]:
    """`starmap` on as many threads as torch may use, in order and with few results held.

    A thread for each block beats torch's threads within a block, since numpy and scipy do half
    of the work. The arguments are drawn on the calling thread, as R and HDF5 need.
    """
    allowed = torch.get_num_threads()
    n_threads = min(allowed, MOST_THREADS)
    running: deque[Future[Result]] = deque()
    try:
        with ThreadPoolExecutor(
            n_threads, initializer=torch.set_num_threads, initargs=(1,)
        ) as pool:
            for one_call in arguments:
                running.append(pool.submit(function, *one_call))
                if len(running) > n_threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
    finally:
        torch.set_num_threads(allowed)


@cache
def reuse_freed_memory() -> None:
    """Dask has its workers hand every freed array back to the system, which halves our speed."""
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        for parameter, limit in ALLOCATOR_LIMITS.items():
            ctypes.CDLL(None).mallopt(parameter, limit)


def progress(total: int, description: str, unit: str) -> tqdm:
    """A bar on standard error that appears only once the work has proved long."""
    interval = 0.2 if sys.stderr and sys.stderr.isatty() else 5.0  # Logs keep every update.
    return tqdm(
        total=total, desc=description, unit=f" {unit}", delay=QUIET_SECONDS, mininterval=interval
    )
