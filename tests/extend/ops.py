"""Ops made of functions.c. A new process defines them by importing this module."""

from pathlib import Path

import tensorflow as tf

from tf_plugin.extend import c_op

SOURCE = Path(__file__).with_name("functions.c")

cube = c_op("in_c>cube", SOURCE, "cube(x, out, n)", "cube_dx(x, upstream, out, n)")
grow = c_op(
    "in_c>grow",
    SOURCE,
    {"float32": "grow(x, out, n)", "float64": "grow64(x, out, n)"},
    {
        "float32": "product(output, upstream, out, n)",
        "float64": "product64(output, upstream, out, n)",
    },
    thread_safe=True,
)
product = c_op(
    "in_c>product",
    SOURCE,
    "product(a, b, out, n)",
    {"a": "product(b, upstream, out, n)", "b": "product(a, upstream, out, n)"},
    thread_safe=True,
)
term = c_op(
    "in_c>term",
    SOURCE,
    "term(n, shift, out, power, x, *scale)",
    {
        "x": "term_dx(x, *scale, power, upstream, out, n)",
        "scale": "term_dscale(x, power, upstream, out, n)",
    },
    attributes={"power": 2, "shift": 0.0},
)
root = c_op("in_c>root", SOURCE, "int root(x, out, n)", thread_safe=True)


def define_take(name, **options):
    calls = "int take(x, int32 index, out0, out1)", "take_dx(index, upstream0, out)"

    def shape(x, index):
        return [index[0], x[1]], tf.TensorSpec(x[:1], tf.int64)

    return c_op(name, SOURCE, *calls, shape=shape, **options)


take = define_take("in_c>take")
repeat = c_op(
    "in_c>repeat",
    SOURCE,
    "repeat(x, times, out)",
    "repeat_dx(upstream, times, out)",
    shape=lambda x, times: [*x[:-1], x[-1] * times],
    attributes={"times": 2},
)
