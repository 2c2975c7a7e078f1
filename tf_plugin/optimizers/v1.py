"""pSGLD for `tf.compat.v1.Session`."""

from tf_plugin._compat import export_to_v1_train as _export_to_v1_train
from tf_plugin.optimizers._graph_psgld import PSGLDOptimizer

__all__ = ["PSGLDOptimizer", "export"]


def export() -> None:
    """Adds `PSGLDOptimizer` to `tf.compat.v1.train`. Calling it again does no harm."""
    _export_to_v1_train("PSGLDOptimizer", PSGLDOptimizer)
