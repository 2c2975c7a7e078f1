"""pSGLD for `tf.compat.v1.Session`."""

from tf_plugin._tf import patches as _patches
from tf_plugin.optimizers._samplers.v1_psgld import PSGLDOptimizer

__all__ = ["PSGLDOptimizer", "export"]


def export() -> None:
    """Adds `PSGLDOptimizer` to `tf.compat.v1.train`, beside TensorFlow's own optimizers.

    The name stays there for the rest of the process. A second call does nothing.

    Examples:
        >>> tf_plugin.optimizers.v1.export()  # doctest: +SKIP
        >>> tf.compat.v1.train.PSGLDOptimizer(0.01, data_size=1000).get_name()  # doctest: +SKIP
        'PSGLD'
    """
    for site in ("tf.compat.v1.train.PSGLDOptimizer", "v1_train.PSGLDOptimizer"):
        _patches.Patch(site, lambda _: PSGLDOptimizer, adds=True).apply()
