"""Native kernels for the layers of neural networks. `tf_plugin.accelerate` puts them to use."""

from tf_plugin.nn._attention import attention

__all__ = ["attention"]
