"""Rules that change a model where it is wrong."""
