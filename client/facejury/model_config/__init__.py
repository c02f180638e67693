"""The Triton model repository that is generated from a release: configs, files and TensorRT engines."""
