"""Native kernels for the layers of neural networks. `tf_plugin.accelerate` puts them to use."""

from tf_plugin.nn._attention import attention
from tf_plugin.nn._ops import crf as _crf  # noqa: F401 (Saved models need its gradients.)

__all__ = ["attention"]
