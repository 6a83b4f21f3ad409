"""Which genes a model relies on, and what they have in common."""
