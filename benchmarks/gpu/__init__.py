"""Checks and times the CUDA kernels on a GPU, without TensorFlow. See docs/gpu.md."""
