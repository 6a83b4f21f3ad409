"""Impute cell surface proteins from single-cell RNA counts."""

from ctpnet.errors import CTPnetWarning, InputError

__version__ = "0.1.0"
__all__ = ["CTPnetWarning", "InputError"]
