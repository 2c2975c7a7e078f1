"""Switches TensorFlow's own projective op over to this package, and back."""

import contextlib
import ctypes
import functools
import threading
from typing import Any

import keras

from tf_plugin import _native
from tf_plugin._tf import graphs, patches, private
from tf_plugin._tf.patches import Overlay, Patch
from tf_plugin.image._ops import declarations, portable_warp, warp_batching, warp_gradients

_STOCK_OP = "ImageProjectiveTransformV3"
# These turn XLA off for their whole model, only because the stock op does not compile.
_LAYERS = [f"Random{name}" for name in patches.GEOMETRIC_LAYERS]

_lock = threading.Lock()
_undo: list[contextlib.ExitStack] = []  # One entry while patched.


def patch_tensorflow() -> None:
    """Makes TensorFlow's own `ImageProjectiveTransformV3` op use this package's implementation.

    The op gets this package's CPU kernel, exact gradient and rule for `tf.vectorized_map`. It also
    gets an XLA kernel, unless TensorFlow has one. Keras's `RandomRotation`, `RandomTranslation`,
    `RandomZoom`, `RandomShear` and `RandomPerspective` use the op, and no longer turn XLA off.

    The change affects the whole process until `unpatch_tensorflow` is called. A second call does
    nothing. Gradients that are already traced and models that are already compiled do not change.

    Examples:
        >>> tf_plugin.image.patch_tensorflow()
        >>> keras.layers.RandomRotation(0.1).supports_jit
        True
        >>> tf_plugin.image.unpatch_tensorflow()
    """
    with _lock, contextlib.ExitStack() as undo:
        if _undo:
            return
        _native.register_lowering(_STOCK_OP, _lower, "output_shape", _prefers_portable)
        for patch in _python_patches():
            undo.callback(patch.undo)
            patch.apply()
        undo.callback(_switch_kernel, False)
        _switch_kernel(True)
        graphs.forget_kernels()
        _undo.append(undo.pop_all())


def unpatch_tensorflow() -> None:
    """Undoes `patch_tensorflow`, and restores TensorFlow's own `ImageProjectiveTransformV3`.

    It does nothing if TensorFlow is not patched. Gradients that are already traced and models that
    are already compiled do not change.

    Examples:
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
    converter = _native.converter_of(functools.partial(warp_batching.warp, declarations.WARP))
    # A property outranks what instances hold, so it covers layers that were made earlier.
    supports_jit = property(_supports_jit, _set_supports_jit)
    additions = {
        f"pfor._pfor_converter_registry[{_STOCK_OP}]": lambda _: converter,
        **{f"keras.layers.{name}.supports_jit": lambda _: supports_jit for name in _LAYERS},
    }
    return [
        *_gradient_patches(),
        *(Patch(site, replace, adds=True) for site, replace in additions.items()),
    ]


def _gradient_patches() -> list[Patch]:
    """The patches that give the op its exact gradient.

    A tape drops the inputs that the stock gradient does not read, going by a compiled table of op
    types. So the op's generated wrappers are made to record it under an alias.
    """
    rule = functools.partial(warp_gradients.first, declarations.WARP_GRADIENT)
    alias = f"TfPlugin>{_STOCK_OP}"
    gradients, wrappers = private.tf_ops._gradient_registry._registry, vars(private.gen_image_ops)
    stock, native, execute = gradients[_STOCK_OP], wrappers["pywrap_tfe"], wrappers["_execute"]

    def fast_path(context: Any, called: str, *arguments: Any) -> Any:
        if called == _STOCK_OP and execute.must_record_gradient():
            raise private.eager_core._FallbackException  # The fast path records in C.
        return native.TFE_Py_FastPathExecute(context, called, *arguments)

    def record_gradient(called: str, *arguments: Any) -> None:
        execute.record_gradient(alias if called == _STOCK_OP else called, *arguments)

    def rule_unless_recorded_earlier(op: Any, *upstream: Any) -> Any:
        complete = all(value is not None for value in op.inputs)
        return (rule if complete else stock["type"])(op, *upstream)

    def rule_for_alias(op: Any, *upstream: Any) -> Any:
        op.type = _STOCK_OP  # A tape's stand-in for the op looks up attributes by its type.
        return rule(op, *upstream)

    # Stays for good, since a tape may outlive the replacement.
    gradients[alias] = {**stock, "type": rule_for_alias}
    entry = {**stock, "type": rule_unless_recorded_earlier}
    return [
        Patch(f"tf_ops._gradient_registry._registry[{_STOCK_OP}]", lambda _: entry),
        Patch("gen_image_ops.pywrap_tfe", lambda x: Overlay(x, TFE_Py_FastPathExecute=fast_path)),
        Patch("gen_image_ops._execute", lambda x: Overlay(x, record_gradient=record_gradient)),
    ]


def _switch_kernel(on: bool) -> None:
    _native.libraries.kernels.TfPluginPatchStockWarp(ctypes.c_bool(on))


# An XLA kernel cannot be unregistered. After the patch is undone, it calls the stock CPU kernel.
def _prefers_portable(*inputs: Any, **attributes: Any) -> bool:
    return bool(_undo) and portable_warp.is_translation(*inputs, **attributes)


def _lower(*inputs: Any, **attributes: Any) -> Any:
    if not _undo:
        raise ValueError(
            f"Off the CPU, {_STOCK_OP} compiles only while `patch_tensorflow()` is in force"
        )
    return portable_warp.warp(*inputs, **attributes)


def _supports_jit(layer: Any) -> bool:
    # A subclass with code of its own may have other reasons.
    stock = [getattr(keras.layers, name).transform_images for name in _LAYERS]
    inherits_warp = type(layer).transform_images in stock
    return inherits_warp or vars(layer)["supports_jit"]


def _set_supports_jit(layer: Any, value: bool) -> None:
    vars(layer)["supports_jit"] = value
