"""Setting two models against each other."""
