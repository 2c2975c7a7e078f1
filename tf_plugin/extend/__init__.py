"""Turn your own C or C++ code into a TensorFlow op, in one call."""

from tf_plugin.extend._build import include_dir
from tf_plugin.extend._c_op import c_op
from tf_plugin.extend._cache import BuildError
from tf_plugin.extend._load import load

__all__ = ["BuildError", "c_op", "include_dir", "load"]
