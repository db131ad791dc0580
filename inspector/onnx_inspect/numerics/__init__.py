"""Whether two values agree: one judge, and one table of what it allows."""
