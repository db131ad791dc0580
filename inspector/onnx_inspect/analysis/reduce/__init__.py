"""The smallest model and inputs that still show a fault."""
