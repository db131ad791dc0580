"""The typed functions that take a session."""
