"""Finding the sizes that tracing froze, and what each of them was. See docs/repairs.md."""
