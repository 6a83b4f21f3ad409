"""Plots, with matplotlib. A grid of panels is returned as its Figure, a single plot as its Axes."""

from ctpnet.pl.cells import density, dotplot, embedding
from ctpnet.pl.quality import accuracy, importance, scatter, training

__all__ = ["accuracy", "density", "dotplot", "embedding", "importance", "scatter", "training"]
