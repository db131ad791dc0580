"""Edits by hand. Their arguments are plain JSON values, and their names are the recipe format."""
