"""The panes. Each draws the shared state, and none calls the engine."""
