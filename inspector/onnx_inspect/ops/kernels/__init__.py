"""The NumPy kernels, by family. Every module here is loaded into the registry."""
