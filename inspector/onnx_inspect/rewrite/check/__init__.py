"""The check of each step: a valid graph, and the same results."""
