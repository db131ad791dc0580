"""Which outputs hold answers, and what those are called."""
