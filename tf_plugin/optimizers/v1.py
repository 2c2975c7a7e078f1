"""pSGLD for `tf.compat.v1.Session`."""

from tf_plugin import _patches
from tf_plugin.optimizers._graph_psgld import PSGLDOptimizer

__all__ = ["PSGLDOptimizer", "export"]


def export() -> None:
    """Adds `PSGLDOptimizer` to `tf.compat.v1.train`. Calling it again does no harm."""
    for site in ("tf.compat.v1.train.PSGLDOptimizer", "v1_train.PSGLDOptimizer"):
        _patches.Patch(site, lambda _: PSGLDOptimizer, adds=True).apply()
