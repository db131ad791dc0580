"""Operators: finding the kernel of a node, and calling it as the schema says."""
