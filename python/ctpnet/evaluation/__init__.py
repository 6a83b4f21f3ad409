"""Imputed against measured proteins: one model on your data, or many methods side by side."""
