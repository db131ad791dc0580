"""Checking a run against values saved from the source framework."""
