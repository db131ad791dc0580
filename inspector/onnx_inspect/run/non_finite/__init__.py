"""Where a NaN or an infinity first appears, and whether it is a fault."""
