"""Usage: python -m benchmarks.gpu.export. Writes the portable forms as StableHLO.

It needs TensorFlow and no GPU. The files are committed, so that timing them needs no TensorFlow.
"""

import lzma
import re
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

import tf_plugin
from benchmarks.gpu import workloads
from benchmarks.gpu.workloads import CHANNELS, SAMPLER_SETTINGS, SIDE
from tf_plugin.optimizers._samplers import portable_rules, steps


def _rotate(images: tf.Tensor, transforms: tf.Tensor) -> tf.Tensor:
    return tf_plugin.image.transform(images, transforms, "bilinear")


def _rotate_backward(images: tf.Tensor, transforms: tf.Tensor, upstream: tf.Tensor) -> Any:
    with tf.GradientTape() as tape:
        tape.watch([images, transforms])
        output = _rotate(images, transforms)
    return output, *tape.gradient(output, [images, transforms], upstream)


def _psgld(step_number: tf.Tensor, *tensors: tf.Tensor) -> list[tf.Tensor]:
    """From the weights, the slots and the gradients, to the new weights and slots."""
    defaults = {"temperature": 1.0, "rho": 0.99, "epsilon": 1e-5, "freeze_after": None}
    step = steps.make_step("PSGLD", False, step=step_number, **defaults, **SAMPLER_SETTINGS)
    count = len(tensors) // 3
    states = [
        portable_rules.dense_step(step, i, tensors[2 * count + i], tensors[i], tensors[count + i])
        for i in range(count)
    ]
    return [state[part] for part in range(2) for state in states]


def programs() -> dict[str, tuple[Callable[..., Any], list[tf.TensorSpec]]]:
    found: dict[str, tuple[Callable[..., Any], list[tf.TensorSpec]]] = {}
    for batch in workloads.BATCHES:
        images, rows = tf.TensorSpec([batch, SIDE, SIDE, CHANNELS]), tf.TensorSpec([batch, 8])
        found[f"rotate_{batch}"] = _rotate, [images, rows]
        found[f"rotate_backward_{batch}"] = _rotate_backward, [images, rows, images]
    weights = [tf.TensorSpec([size]) for size in workloads.resnet50_sizes()]
    return found | {"psgld": (_psgld, [tf.TensorSpec([], tf.int64), *3 * weights])}


def stablehlo(function: Callable[..., Any], signature: Sequence[tf.TensorSpec]) -> str:
    with tf_plugin.portable():
        compiled = tf.function(function, jit_compile=True, autograph=False)
        text = compiled.experimental_get_compiler_ir(*signature)(stage="stablehlo")
    # Source locations and the module's name differ from one machine and run to the next.
    text = re.sub(r"^#loc.*\n| loc\([^()]*\)", "", text, flags=re.MULTILINE)
    return re.sub(r"module @\S+", "module", text)


if __name__ == "__main__":
    for name, program in programs().items():
        workloads.exported_path(name).write_bytes(lzma.compress(stablehlo(*program).encode()))
