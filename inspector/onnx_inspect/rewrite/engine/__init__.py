"""Showing nodes to rules, and turning their answers into the next revision."""
