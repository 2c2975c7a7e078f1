"""Shows 16-bit variables to an optimizer's code as float32.

A rule casts its settings to the variable's dtype, and in bfloat16, 0.999 is 1.
"""

from typing import Any

import keras
import tensorflow as tf

from tf_plugin._tf import private
from tf_plugin.optimizers._fusion._stages import Work

NARROW = tf.float16, tf.bfloat16


class _View:
    dtype = tf.float32
    __array_priority__ = 100  # So that NumPy leaves its operators to ours.

    def __init__(self, variable: tf.Variable, remembers: bool) -> None:
        self._variable, self._remembers = variable, remembers
        self._unrounded: tf.Tensor | None = None

    def __getattr__(self, name: str) -> Any:
        if name in ("sparse_read", "gather_nd"):  # They would give 16 bits.
            raise AttributeError(name)
        return getattr(self._variable, name)

    def value(self) -> tf.Tensor:
        return tf.cast(self._variable, tf.float32) if self._unrounded is None else self._unrounded

    read_value = value

    def numpy(self) -> Any:
        return self._variable.numpy().astype("float32")

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> tf.Tensor:
        return tf.cast(self.value(), dtype or tf.float32)

    def assign(self, value: Any, *_: Any, **__: Any) -> "_View":
        value = tf.cast(value, tf.float32)
        self._variable.assign(tf.cast(value, self._variable.dtype))
        self._unrounded = value if self._remembers else None
        return self

    def assign_add(self, delta: Any, *_: Any, **__: Any) -> "_View":
        return self.assign(self.value() + tf.cast(delta, tf.float32))

    def assign_sub(self, delta: Any, *_: Any, **__: Any) -> "_View":
        return self.assign(self.value() - tf.cast(delta, tf.float32))


for _name in (*tf.Tensor.OVERLOADABLE_OPERATORS, "__bool__", "__float__"):
    setattr(_View, _name, lambda self, *x, _name=_name: getattr(self.value(), _name)(*x))


def widen(work: Work, remembers: bool) -> None:
    """Makes the work's weight, gradient and slots look like float32, if the weight has 16 bits.

    With `remembers`, what is assigned is read back unrounded, so that Adam does not divide by a
    square that has vanished in float16. Without it, a rule can measure its own rounding error.
    """
    if work.value.dtype not in NARROW:
        return
    views: dict[int, _View] = {}

    def view(value: Any) -> Any:
        if value.dtype not in NARROW:
            return value
        return views.setdefault(id(value), _View(value, remembers))

    # In this scope, which is for one thread, Keras's variables ask it for their values.
    scope = private.AutocastScope("float32")
    scope.maybe_cast = view
    work.scope, work.value = scope, view(work.value)
    if not isinstance(work.variable, keras.Variable):
        work.variable = work.value
    if work.gradient is not None:
        work.gradient = tf.cast(work.gradient, tf.float32)
