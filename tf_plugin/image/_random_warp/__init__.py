"""`RandomWarp`, and the three ops that only it uses."""

# A pickled layer may name its class by this module.
from tf_plugin.image._random_warp.random_warp import RandomWarp

__all__ = ["RandomWarp"]
