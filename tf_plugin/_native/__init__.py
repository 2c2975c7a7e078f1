"""Loads the compiled libraries, and chooses between an op's native and portable forms."""

from tf_plugin._native.form import portable, use_native
from tf_plugin._native.loader import load

__all__ = ["libraries", "ops", "portable", "use_native"]

libraries = load()
ops = libraries.ops
