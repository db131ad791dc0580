"""Rules that make a model smaller and keep its results."""
