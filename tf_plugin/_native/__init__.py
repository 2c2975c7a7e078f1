"""Loads the compiled libraries, and chooses between an op's native and portable forms."""

from tf_plugin._native.form import portable, portable_only, use_native
from tf_plugin._native.loader import libraries
from tf_plugin._native.lowering import register_lowering

__all__ = ["libraries", "ops", "portable", "portable_only", "register_lowering", "use_native"]

ops = libraries.ops
