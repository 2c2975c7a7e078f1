"""Switches TensorFlow's own projective op over to this package, and back."""

import contextlib
import ctypes
import functools
import threading
from typing import Any

import keras

from tf_plugin import _graph, _native, _patches
from tf_plugin._patches import Patch
from tf_plugin.image import _forms, _gradients, _ops, _vectorize
from tf_plugin.image._stock_gradient import STOCK_OP, gradient_patches

# These turn XLA off for their whole model, only because the stock op does not compile.
_LAYERS = [f"Random{name}" for name in _patches.GEOMETRIC_LAYERS]

_lock = threading.Lock()
_undo: list[contextlib.ExitStack] = []  # One entry while patched.


def patch_tensorflow() -> None:
    """Makes TensorFlow's own `ImageProjectiveTransformV3` op use this package's implementation.

    The op gets this package's CPU kernel, exact gradient and rule for `tf.vectorized_map`. It also
    gets an XLA kernel, unless TensorFlow has one. Keras's `RandomRotation`, `RandomTranslation`,
    `RandomZoom`, `RandomShear` and `RandomPerspective` use the op, and no longer turn XLA off.

    The change affects the whole process until `unpatch_tensorflow` is called. A second call does
    nothing. Gradients that are already traced and models that are already compiled do not change.

    Example:
        >>> tf_plugin.image.patch_tensorflow()
        >>> keras.layers.RandomRotation(0.1).supports_jit
        True
        >>> tf_plugin.image.unpatch_tensorflow()
    """
    with _lock, contextlib.ExitStack() as undo:
        if _undo:
            return
        _native.register_lowering(STOCK_OP, _lower, "output_shape", _prefers_portable)
        for patch in _python_patches():
            undo.callback(patch.undo)
            patch.apply()
        undo.callback(_switch_kernel, False)
        _switch_kernel(True)
        _graph.forget_kernels()
        _undo.append(undo.pop_all())


def unpatch_tensorflow() -> None:
    """Undoes `patch_tensorflow`, and restores TensorFlow's own `ImageProjectiveTransformV3`.

    It does nothing if TensorFlow is not patched. Gradients that are already traced and models that
    are already compiled do not change.

    Example:
        >>> before = keras.layers.RandomRotation(0.1).supports_jit
        >>> tf_plugin.image.patch_tensorflow()
        >>> tf_plugin.image.unpatch_tensorflow()
        >>> keras.layers.RandomRotation(0.1).supports_jit == before
        True
    """
    with _lock:
        if _undo:
            _undo.pop().close()


def _python_patches() -> list[Patch]:
    converter = _native.converter_of(functools.partial(_vectorize.warp, _ops.WARP))
    # A property outranks what instances hold, so it covers layers that were made earlier.
    supports_jit = property(_supports_jit, _set_supports_jit)
    additions = {
        f"pfor._pfor_converter_registry[{STOCK_OP}]": lambda _: converter,
        **{f"keras.layers.{name}.supports_jit": lambda _: supports_jit for name in _LAYERS},
    }
    return [
        *gradient_patches(functools.partial(_gradients.first, _ops.WARP_GRADIENT)),
        *(Patch(site, replace, adds=True) for site, replace in additions.items()),
    ]


def _switch_kernel(on: bool) -> None:
    _native.libraries.kernels.TfPluginPatchStockWarp(ctypes.c_bool(on))


# An XLA kernel cannot be unregistered. After the patch is undone, it calls the stock CPU kernel.
def _prefers_portable(*inputs: Any, **attributes: Any) -> bool:
    return bool(_undo) and _forms.is_translation(*inputs, **attributes)


def _lower(*inputs: Any, **attributes: Any) -> Any:
    if not _undo:
        raise ValueError(
            f"Off the CPU, {STOCK_OP} compiles only while `patch_tensorflow()` is in force"
        )
    return _forms.warp(*inputs, **attributes)


def _supports_jit(layer: Any) -> bool:
    # A subclass with code of its own may have other reasons.
    stock = [getattr(keras.layers, name).transform_images for name in _LAYERS]
    inherits_warp = type(layer).transform_images in stock
    return inherits_warp or vars(layer)["supports_jit"]


def _set_supports_jit(layer: Any, value: bool) -> None:
    vars(layer)["supports_jit"] = value
