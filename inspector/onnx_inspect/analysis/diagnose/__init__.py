"""What is wrong with a run, where it began, and why."""
