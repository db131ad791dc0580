"""A model as people think of it: modules, repeated blocks, and what each costs."""
