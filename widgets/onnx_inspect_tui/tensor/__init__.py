"""A value as lines of text: the part in view, its grid and its pictures."""
