"""Analyses of cells that have both RNA and measured antibodies."""

from ctpnet.joint.embedding import embed
from ctpnet.joint.tilted import TiltedCCA, tilted_cca

__all__ = ["TiltedCCA", "embed", "tilted_cca"]
