"""Passes that change a whole model at once."""
