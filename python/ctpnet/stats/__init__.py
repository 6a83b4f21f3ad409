"""Transforms and scores, on plain arrays."""
