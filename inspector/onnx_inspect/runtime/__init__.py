"""onnxruntime, in a worker process."""
