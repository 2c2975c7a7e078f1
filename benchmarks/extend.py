"""What a call of a `c_op` costs. As a script, the time from a source to its first result."""

import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.harness import Builders, Peer, Workload
from tf_plugin import extend

_EXAMPLES = Path(__file__).parents[1] / "examples"
_SOFTSIGN = """
#include <math.h>
void f(const float* x, float* out, long n) {
  for (long i = 0; i < n; ++i) out[i] = x[i] / (1 + fabsf(x[i]));
}
void df(const float* x, const float* upstream, float* out, long n) {
  for (long i = 0; i < n; ++i) out[i] = upstream[i] / ((1 + fabsf(x[i])) * (1 + fabsf(x[i])));
}
"""

Op = Callable[[tf.Tensor], tf.Tensor]


def _softsign() -> tuple[Op, Op]:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "softsign.c")
        source.write_text(_SOFTSIGN)
        calls = "f(x, out, n)", "df(x, upstream, out, n)"
        return extend.c_op("benchmarks>softsign", source, *calls, thread_safe=True), tf.nn.softsign


def _running_sum() -> tuple[Op, Op]:
    calls = "int running_sum(x, out)", "int running_sum_dx(upstream, out)"
    ours = extend.c_op("benchmarks>sum", _EXAMPLES / "running_sum.c", *calls, shape=lambda x: x)
    return ours, functools.partial(tf.cumsum, axis=-1)


def _with_gradient(op: Op, x: tf.Tensor) -> Any:
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = op(x)
    return y, tape.gradient(y, x, x)


def _in_a_chain(op: Op, x: tf.Tensor) -> tf.Tensor:
    """The call of a `tf.function` costs as much as a hundred small ops, and would hide one."""
    return functools.reduce(lambda y, _: op(y), range(1000), x)


_WAYS: dict[str, Callable[[Op], Op]] = {
    "in a graph": lambda op: tf.function(lambda x: op(x)),
    "forward and backward": lambda op: tf.function(functools.partial(_with_gradient, op)),
    "under XLA": lambda op: tf.function(lambda x: op(x), jit_compile=True),
    "a chain of 1,000 in a graph": lambda op: tf.function(functools.partial(_in_a_chain, op)),
    "eagerly": lambda op: op,
    "eagerly under a tape": lambda op: functools.partial(_with_gradient, op),
}


def _call(make: Callable[[], tuple[Op, Op]], way: str, rows: int) -> Workload:
    x = tf.constant(np.random.default_rng(0).normal(size=(rows, 1000)), tf.float32)
    ours, stock = (functools.partial(_WAYS[way](op), x) for op in make())
    np.testing.assert_allclose(ours(), stock(), rtol=1e-4, atol=1e-4)
    return Workload(ours, [Peer("the stock op", stock, 1)])


def builders(scale: int) -> Builders:
    large, small = list(_WAYS)[:3], list(_WAYS)[3:]
    cases = [
        *(("softsign", _softsign, way, 4000 * scale) for way in [*large, "eagerly"]),
        *(("softsign", _softsign, way, scale) for way in small),
        *(("running sum", _running_sum, way, 4000 * scale) for way in large[:2]),
    ]
    return {
        f"c_op {name}, {rows}x1000, {way}": functools.partial(_call, make, way, rows)
        for name, make, way, rows in cases
    }


def _print_time_to_first_result(kind: str) -> None:
    x = tf.constant([1.0, 2.0]) + 0  # TensorFlow's own start is not counted.
    start = time.perf_counter()
    if kind == "c_op":
        result = extend.c_op("benchmarks>snake", _EXAMPLES / "snake.c", "snake(x, a, out, n)")(x, 1)
        expected = x + np.sin(x) ** 2
    else:
        result, expected = extend.load(_EXAMPLES / "zero_out.cc").zero_out(x), [1, 0]
    print(f"{time.perf_counter() - start:.2f} s")
    np.testing.assert_allclose(result, expected, rtol=1e-6)


def main() -> None:
    """Each figure comes from a new process."""
    if sys.argv[1:]:
        return _print_time_to_first_result(sys.argv[1])
    for kind in ("c_op", "load"):
        with tempfile.TemporaryDirectory() as cache:
            for state in ("cold", "cached"):
                command = sys.executable, "-m", "benchmarks.extend", kind
                environment = {**os.environ, "TF_PLUGIN_CACHE": cache}
                seconds = subprocess.check_output(command, env=environment, text=True).strip()
                print(f"{kind}, {state}: {seconds}", flush=True)


if __name__ == "__main__":
    main()
