"""Questions about a model, as functions that return frozen answers."""
