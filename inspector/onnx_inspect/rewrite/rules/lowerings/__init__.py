"""Rules that say the same with fewer kinds of operators."""
