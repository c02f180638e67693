"""ONNX graphs: export from PyTorch, import of third-party models, and conversion to lower precision."""
