"""SAVER-X in torch, and the way to the original and to scVI."""
