"""Comparing the NumPy executor with onnxruntime."""
