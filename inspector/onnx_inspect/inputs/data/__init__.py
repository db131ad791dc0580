"""Many samples of real inputs, read one at a time."""
