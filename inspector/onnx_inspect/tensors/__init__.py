"""Values: their types, files, statistics and differences."""
