"""Sizes that tracing froze, where the model still runs and answers wrongly."""
