"""Operators that are defined as a body of standard ones."""
