"""Switches TensorFlow's own projective op over to this package, and back."""

import contextlib
import ctypes
import threading
from typing import Any

import keras

from tf_plugin import _compat, _native
from tf_plugin.image._gradients import sampling_gradient
from tf_plugin.image._lowering import is_translation, lower_warp
from tf_plugin.image._vectorize import vectorize_warp

_STOCK_OP = "ImageProjectiveTransformV3"
# These turn XLA off for their whole model, only because the stock op does not compile.
_LAYERS = (
    keras.layers.RandomPerspective,
    keras.layers.RandomRotation,
    keras.layers.RandomShear,
    keras.layers.RandomTranslation,
    keras.layers.RandomZoom,
)

_lock = threading.Lock()
_undo: list[contextlib.ExitStack] = []  # One entry while patched.


def patch_tensorflow() -> None:
    """Gives `ImageProjectiveTransformV3` this package's kernel, exact gradient and vectoriser.

    It also gets an XLA kernel unless TensorFlow has one, so Keras's geometric layers stop turning
    XLA off. The change is for the whole process, and a second call does nothing.
    """
    with _lock, contextlib.ExitStack() as undo:
        if _undo:
            return
        _native.register_lowering(_STOCK_OP, _lower, "output_shape", _prefers_portable)
        undo.callback(_compat.replace_image_op_gradient(_STOCK_OP, sampling_gradient))
        undo.callback(_compat.register_vectorizer(_STOCK_OP, vectorize_warp))
        for layer in _LAYERS:
            # A property outranks what instances hold, so this covers layers made earlier.
            layer.supports_jit = property(_supports_jit, _set_supports_jit)
            undo.callback(delattr, layer, "supports_jit")
        _switch_kernel(True)
        undo.callback(_switch_kernel, False)
        _compat.forget_kernels()
        _undo.append(undo.pop_all())


def unpatch_tensorflow() -> None:
    """Restores the stock op's own behaviour. It does nothing if that is not patched."""
    with _lock:
        if _undo:
            _undo.pop().close()


def _switch_kernel(on: bool) -> None:
    _native.libraries.kernels.TfPluginPatchStockWarp(ctypes.c_bool(on))


# An XLA kernel cannot be unregistered. After the patch is undone, it calls the stock CPU kernel.
def _prefers_portable(*arguments: Any) -> bool:
    return bool(_undo) and is_translation(*arguments)


def _lower(*arguments: Any) -> Any:
    if not _undo:
        raise ValueError(
            f"Off the CPU, {_STOCK_OP} compiles only while `patch_tensorflow()` is in force"
        )
    return lower_warp(*arguments)


def _supports_jit(layer: Any) -> bool:
    # A subclass with code of its own may have other reasons.
    inherits_warp = any(type(layer).transform_images is stock.transform_images for stock in _LAYERS)
    return inherits_warp or vars(layer)["supports_jit"]


def _set_supports_jit(layer: Any, value: bool) -> None:
    vars(layer)["supports_jit"] = value
