"""A small use of each op, forward and backward, that gives the same values in every form."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tf_plugin import elementwise, image, optimizers, trees

Function = Callable[..., list[tf.Tensor]]


class Probe(NamedTuple):
    name: str
    op_type: str
    make: Callable[[], Function]  # Called in the device's scope, where it makes its variables.
    inputs: list[Any]
    tolerance: float = 1e-4  # Of the error's norm, against that of the result.


def _waves(*shape: int) -> Any:
    """The values are smooth, so a coordinate that rounds differently hardly changes a gradient."""
    phase = sum((0.1 + 0.07 * axis) * index for axis, index in enumerate(np.indices(shape)))
    return np.sin(phase + 0.5, dtype=np.float32)


def _with_gradients(function: Callable[..., tf.Tensor]) -> Function:
    def run(*inputs: tf.Tensor) -> list[tf.Tensor]:
        sources = [x for x in inputs if x.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            output = function(*inputs)
            loss = tf.reduce_sum(tf.square(output - 1))
        found = tape.gradient(loss, [*sources, *tape.watched_variables()])
        return [output, *map(tf.convert_to_tensor, found)]

    return run


def _warp(interpolation: str, fill_mode: str = "constant") -> Function:
    return _with_gradients(
        lambda x, t, fill: image.transform(x, t, interpolation, fill_mode, fill_value=fill)
    )


def _warp_bytes(images: tf.Tensor, transforms: tf.Tensor) -> list[tf.Tensor]:
    return [image.transform(images, transforms, "bilinear", round_integers=True)]


def _steps(sampler_class: Any, sparse: bool = False) -> Function:
    variables = [tf.Variable(_waves(*shape)) for shape in [(40, 33), (7, 1)]]
    sampler = sampler_class(0.01, data_size=100, prior_stddev=1.0, seed=0)
    sampler.build(variables)

    def run(*gradients: tf.Tensor) -> list[tf.Tensor]:
        given = [tf.IndexedSlices(g, tf.range(g.shape[0]) // 2) if sparse else g for g in gradients]
        before = [variable.read_value() for variable in variables]
        sampler.apply(given, variables)
        return [variable - start for variable, start in zip(variables, before, strict=True)]

    return run


def _fused_lamb(learning_rate: float, **_: Any) -> Any:
    return optimizers.fuse(keras.optimizers.Lamb(learning_rate, global_clipnorm=1.0))


def _tree_lstm() -> Function:
    kernel, recurrent = (keras.initializers.GlorotUniform(seed) for seed in (1, 2))
    layer = trees.ChildSumTreeLSTM(8, kernel_initializer=kernel, recurrent_initializer=recurrent)
    layer.build((None, None, 5))
    return _with_gradients(layer)


def _fused() -> Function:
    return _with_gradients(elementwise.fuse(lambda a, b: tf.tanh(a + b) * a))


def probes() -> list[Probe]:
    photos, points = _waves(2, 37, 45, 3), 20 + 25 * _waves(2, 300, 2)
    transforms = np.array(
        [
            [0.913, 0.207, -3.31, -0.193, 1.071, 2.43, 0, 0],
            [1.11, 0, 0.37, 0.053, 0.9, 0.29, 2e-3, 0],
        ],
        np.float32,
    )
    warp_inputs, pixels = [photos, transforms, _waves(3)], (127 * photos + 128).astype(np.uint8)
    gradients = [2 + _waves(40, 33), 2 + _waves(7, 1)]
    parents = np.array([[-1, 0, 0, 1, 1, 2], [2, 2, -1, 0, -2, -2]], np.int32)
    return [
        Probe("bilinear warp", "ProjectiveWarp", lambda: _warp("bilinear"), warp_inputs, 1e-3),
        Probe("bicubic warp", "ProjectiveWarp", lambda: _warp("bicubic", "reflect"), warp_inputs),
        Probe("uint8 warp", "ProjectiveWarp", lambda: _warp_bytes, [pixels, transforms], 1e-3),
        Probe("resampler", "Resample", lambda: _with_gradients(image.resampler), [photos, points]),
        Probe("SGLD", "ApplySGLD", lambda: _steps(optimizers.SGLD), gradients),
        Probe("PSGLD", "ApplyPSGLD", lambda: _steps(optimizers.PSGLD), gradients),
        Probe("SGHMC", "ApplySGHMC", lambda: _steps(optimizers.SGHMC), gradients),
        Probe(
            "sparse PSGLD", "SparseApplyPSGLD", lambda: _steps(optimizers.PSGLD, True), gradients
        ),
        Probe("fused optimizer", "ApplyFusedUpdate", lambda: _steps(_fused_lamb), gradients),
        # A GPU may take its matrix products in TF32, as it does those of any layer.
        Probe("Tree-LSTM", "TreeLSTM", _tree_lstm, [_waves(2, 6, 5), parents], 5e-3),
        Probe("fuse", "FusedElementwise", _fused, [_waves(50, 30), _waves(30)]),
    ]
