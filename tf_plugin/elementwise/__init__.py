"""Fuses element-wise ops, and sends each to a backend's C function. See docs/elementwise.md."""

from tf_plugin.elementwise._backend import Backend, BackendError, include_dir
from tf_plugin.elementwise._explanation import Explanation
from tf_plugin.elementwise._fuse import fuse
from tf_plugin.elementwise._verify import Verification, verify

__all__ = [
    "Backend",
    "BackendError",
    "Explanation",
    "Verification",
    "fuse",
    "include_dir",
    "verify",
]
