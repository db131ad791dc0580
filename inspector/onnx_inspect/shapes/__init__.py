"""The shapes of values, worked out without a run.

What is *proved* holds in every run that succeeds, and only that may guide a rewrite. It trusts no
declaration but those of the model's inputs, each of whose free sizes stands alone whatever its
name. What is *likely* also takes equal names for equal sizes, free sizes for more than 1, and
computed bounds to be in range. It serves input generation, diagnosis and the screen.
"""
