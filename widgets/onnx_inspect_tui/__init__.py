"""The Textual front of onnx-inspect."""
