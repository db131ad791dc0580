"""What holds for a value in every run that succeeds.

Type inference serves people, and takes a likely size for a certain one. A rewrite needs proof, so
here no declaration counts but those of the model's inputs, each of whose symbolic sizes stands
alone whatever its name, and a size that cannot be proved is a new unknown.
"""
