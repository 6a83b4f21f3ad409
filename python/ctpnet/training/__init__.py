"""Recipes, the one training loop, and the grading and calibration of its models."""
