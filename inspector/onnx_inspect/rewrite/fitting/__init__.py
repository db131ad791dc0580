"""Fitting a model to an opset, to a list of operators, or to the kernels of onnxruntime."""
