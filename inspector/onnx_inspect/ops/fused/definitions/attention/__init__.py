"""onnxruntime's attention operators, and the pieces that they share."""
