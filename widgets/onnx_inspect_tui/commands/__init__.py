"""What the actions do, by topic. Each command is a function of the workspace."""
