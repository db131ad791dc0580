"""The definitions. Each module here is found by itself."""
