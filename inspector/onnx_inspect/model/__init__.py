"""Immutable revisions of a model: loading, structure, validity and export."""
