"""Compares a function and its gradient across the ways that TensorFlow can run it."""

import dataclasses
import functools
import tempfile
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_plugin import _checks, _native, _text
from tf_plugin.gradients import _custom_op

Tensors = list[tf.Tensor]
Function = Callable[..., Tensors]

_DIFFERENCES = "finite differences"
_PORTABLE = "portable"
_ONE_FORM = "a `tf.function` or `portable()` holds the op to one form"
_FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
_PROBES = 64  # How many elements of each input are nudged.


class ContextRow(NamedTuple):
    """One line of a `Report`: how one context compared with eager execution."""

    context: str
    value_error: float | None
    gradient_error: float | None
    verdict: str


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """The result of `check`, which prints as a table.

    Attributes:
        rows: A named tuple `(context, value_error, gradient_error, verdict)` for each context. An
            error is the largest difference as a fraction of the largest magnitude, or `None` if
            it was not measured. The verdict is `"ok"`, `"skipped: ..."` or `"FAILED: ..."`.

    Examples:
        >>> slow = ["XLA", "vectorized_map", "SavedModel"]
        >>> report = tf_plugin.gradients.check(tf.square, [1.0, 2.0], skip=slow)
        context ...
        >>> report.rows[0].context, report.rows[0].verdict
        ('graph, tape inside', 'ok')
    """

    rows: tuple[ContextRow, ...]

    def __repr__(self) -> str:
        lines = [
            [context, *("-" if error is None else f"{error:.1e}" for error in errors), verdict]
            for context, *errors, verdict in self.rows
        ]
        return _text.table(["context", "value", "gradient", "verdict"], lines)


def check(
    fn: Callable[..., Any],
    *inputs: Any,
    surrogate: bool = False,
    tolerance: float | None = None,
    skip: Collection[str] = (),
) -> Report:
    """Checks that a function has the same value and gradient however TensorFlow runs it.

    It compares eager execution with a graph, XLA, `tf.vectorized_map` and a SavedModel. It also
    compares the gradient with finite differences, and a `c_op` with its `portable` function. It
    prints the results as a table.

    Args:
        fn: A function that takes tensors and returns any structure of them. It must not be random.
        *inputs: The arguments of `fn`. Gradients are taken with respect to the floating-point
            ones. Keep their values away from points where `fn` has no derivative.
        surrogate: Whether the gradient differs from the true one on purpose. If so, finite
            differences are skipped. They are also skipped if `fn` runs a surrogate custom op.
        tolerance: The largest error allowed, as a fraction of the largest magnitude. The default
            depends on the dtype.
        skip: The contexts to leave out, named as in the table.

    Returns:
        A `Report` with a row for each context.

    Raises:
        AssertionError: If a context differs or cannot run `fn`. The message holds the table.
        ValueError: If `skip` has an unknown name, or no input or no output is floating-point.

    Examples:
        >>> report = tf_plugin.gradients.check(tf.sin, [0.3, 1.2], skip=["XLA"])
        context              value  gradient  verdict
        graph, tape inside   ...    ...       ok
        graph, tape outside  ...    ...       ok
        XLA                  -      -         skipped: as asked
        vectorized_map       ...    ...       ok
        SavedModel           ...    ...       ok
        finite differences   -      ...       ok
    """
    skip = [skip] if isinstance(skip, str) else skip
    tolerance = None if tolerance is None else _checks.not_negative("tolerance", tolerance)
    contexts = [*_CONTEXTS, _PORTABLE, _DIFFERENCES]
    if unknown := set(skip) - set(contexts):
        raise ValueError(f"`skip` must be among {contexts}; got {unknown}")
    tensors = [tf.convert_to_tensor(value) for value in inputs]
    if not any(x.dtype.is_floating for x in tensors):
        raise ValueError("`check` needs at least one floating-point input")

    def flat(*arguments: tf.Tensor) -> Tensors:
        return [tf.convert_to_tensor(y) for y in tf.nest.flatten(fn(*arguments))]

    with _custom_op.watching() as ops:
        outputs = flat(*tensors)
    if not any(y.dtype.is_floating for y in outputs):
        raise ValueError("`check` needs at least one floating-point output")
    random = np.random.default_rng(0)
    weights = [random.normal(size=y.shape) for y in outputs]
    expected = _differentiate(flat, weights, *tensors)
    epsilon = max(_epsilon(x) for x in [*tensors, *outputs] if x.dtype.is_floating)

    skipped = dict.fromkeys(skip, "as asked")
    if surrogate or any(op.surrogate for op in ops):
        skipped[_DIFFERENCES] = "the gradient is a surrogate"
    for op in (op for op in ops if op.shape is not None):
        skipped |= dict.fromkeys(["XLA", "SavedModel"], f"{op.name} runs in NumPy")
    for op in (op for op in ops if op.host and not op.supports_jit):
        skipped["XLA"] = f"{op.name} runs only on the host"
    for op in (op for op in ops if not op.can_be_portable):
        skipped[_PORTABLE] = f"{op.name} has no portable form"
    if not any(op.host and op.can_be_portable for op in ops):
        contexts.remove(_PORTABLE)

    def compare(context: str) -> ContextRow:
        if context in skipped:
            return ContextRow(context, None, None, f"skipped: {skipped[context]}")
        value_error, limit = None, min(100 * epsilon, 0.05)
        try:
            if context == _DIFFERENCES:
                gradient_error, limit = _against_differences(flat, weights, tensors, expected[1])
            elif context == _PORTABLE:
                if (forms := _in_both_forms(flat, weights, tensors, ops)) is None:
                    return ContextRow(context, None, None, f"skipped: {_ONE_FORM}")
                value_error, gradient_error = map(_error, *forms)
            else:
                actual = _CONTEXTS[context](flat, weights, tensors)
                value_error, gradient_error = map(_error, actual, expected)
        except Exception as error:  # A failure is this context's result. `check` raises later.
            lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [""]
            cause = lines[-1] if lines[0].startswith("in user code") else lines[0]
            kind = f"{type(error).__name__}: "
            return ContextRow(context, None, None, f"FAILED: {kind}{cause.removeprefix(kind)}")
        limit = limit if tolerance is None else tolerance
        within = max(value_error or 0, gradient_error) <= limit
        verdict = "ok" if within else f"FAILED: above {limit:.1e}"
        return ContextRow(context, value_error, gradient_error, verdict)

    report = Report(tuple(map(compare, contexts)))
    print(report)
    if any(row.verdict.startswith("FAILED") for row in report.rows):
        raise AssertionError(f"Against eager execution:\n{report}")
    return report


def _differentiate(function: Function, weights: Any, *inputs: tf.Tensor) -> tuple[Tensors, Tensors]:
    floats = [x for x in inputs if x.dtype.is_floating]
    with tf.GradientTape() as tape:
        tape.watch(floats)
        outputs = function(*inputs)
        loss = _weighted_sum(outputs, weights)
    gradients = tape.gradient(loss, floats, unconnected_gradients="zero")
    return outputs, list(map(tf.convert_to_tensor, gradients))


def _weighted_sum(outputs: Tensors, weights: Any) -> tf.Tensor:
    pairs = zip(outputs, weights, strict=True)
    return sum(tf.reduce_sum(tf.cast(y, tf.float64) * w) for y, w in pairs if y.dtype.is_floating)


def _tape_outside(wrap: Any, function: Function, weights: Any, inputs: Tensors) -> Any:
    return _differentiate(wrap(function, inputs), weights, *inputs)


def _tape_inside(function: Function, weights: Any, inputs: Tensors, xla: bool = False) -> Any:
    return tf.function(lambda *x: _differentiate(function, weights, *x), jit_compile=xla)(*inputs)


def _vectorized(function: Function, _: Tensors) -> Function:
    def first_of_two(*inputs: tf.Tensor) -> Tensors:
        stacked = [tf.stack([x, tf.stop_gradient(x)]) for x in inputs]
        return [y[0] for y in tf.vectorized_map(lambda x: function(*x), stacked, warn=False)]

    return first_of_two


def _reloaded(function: Function, inputs: Tensors) -> Function:
    signature = [tf.TensorSpec(x.shape, x.dtype) for x in inputs]
    module = tf.Module()
    module.run = tf.function(lambda *x: function(*x), input_signature=signature)
    module.state = list(module.run.get_concrete_function().variables)
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder)
        loaded = tf.saved_model.load(folder)
    return lambda *x: loaded.run(*x)  # The lambda keeps the loaded variables alive.


_CONTEXTS: dict[str, Callable[[Function, Any, Tensors], Any]] = {
    "graph, tape inside": _tape_inside,
    "graph, tape outside": functools.partial(_tape_outside, lambda f, _: tf.function(f)),
    "XLA": functools.partial(_tape_inside, xla=True),
    "vectorized_map": functools.partial(_tape_outside, _vectorized),
    "SavedModel": functools.partial(_tape_outside, _reloaded),
}


def _in_both_forms(function: Function, weights: Any, inputs: Tensors, ops: Sequence[Any]) -> Any:
    """Returns the results in stock ops and in C, or None if a `c_op` cannot be run in both."""
    with tf.device("CPU"), _custom_op.watching() as ran:  # On a GPU, both would be portable.
        in_c = _differentiate(function, weights, *inputs)
    if _native.portable_only() or any(op.host and op not in ran for op in ops):
        return None
    with _native.portable():
        return _tape_inside(function, weights, inputs), in_c


def _against_differences(
    function: Function, weights: Any, inputs: Tensors, gradients: Tensors
) -> tuple[float, float]:
    """Returns the error of `gradients` against central differences, and the error to allow."""
    own_epsilon = max(map(_epsilon, gradients))
    wide = [tf.cast(x, tf.float64) if x.dtype.is_floating else x for x in inputs]
    try:
        exact = _computes_in_float64(function, wide)
    except (TypeError, ValueError, tf.errors.OpError):  # `function` has narrower constants.
        exact = False
    points = wide if exact else inputs
    epsilon = max(_epsilon(x) for x in [*points, *function(*points)] if x.dtype.is_floating)
    if not exact and epsilon < _FLOAT32_EPSILON:
        epsilon = own_epsilon = _FLOAT32_EPSILON

    def loss_at(index: int, element: int, value: Any) -> float:
        changed = np.array(points[index])
        changed.flat[element] = value
        arguments = [*points[:index], tf.constant(changed), *points[index + 1 :]]
        return float(_weighted_sum(function(*arguments), weights))

    random, actual, expected = np.random.default_rng(1), [], []
    floats = [index for index, x in enumerate(points) if x.dtype.is_floating]
    for index, gradient in zip(floats, gradients, strict=True):
        values = points[index].numpy().reshape(-1)
        elements = random.permutation(values.size)[:_PROBES]
        slopes = []
        for element in elements:
            step = epsilon ** (1 / 3) * max(abs(float(values[element])), 0.1)
            low, high = (values.dtype.type(float(values[element]) + s) for s in (-step, step))
            rise = loss_at(index, element, high) - loss_at(index, element, low)
            slopes.append(rise / (float(high) - float(low)))
        actual.append(gradient.numpy().reshape(-1)[elements])
        expected.append(np.array(slopes))
    return _error(actual, expected), min(max(500 * epsilon ** (2 / 3), 1000 * own_epsilon), 0.2)


def _computes_in_float64(function: Function, inputs: Tensors) -> bool:
    """Whether `function` really computes in float64, or rounds to float32 as a NumPy op may.

    A rounded result is a staircase, which does not move over steps that are too small for float32.
    Elements that do not move over a larger step either are no evidence, and are ignored.
    """

    def at(step: float) -> Any:
        moved = [x + step * (tf.abs(x) + 0.1) if x.dtype.is_floating else x for x in inputs]
        outputs = [y for y in function(*moved) if y.dtype.is_floating]
        return np.concatenate([np.ravel(y) for y in outputs]), {y.dtype for y in outputs}

    (start, dtypes), (near, _), (far, _) = at(0), at(1e-11), at(1e-4)
    with np.errstate(invalid="ignore"):
        moves = np.abs(far - start) > 1e-6 * np.abs(start)
        # In float64 the small step gives about 1e-7 of the large one's change.
        ratio = np.abs((near - start)[moves] / (far - start)[moves] * 1e7 - 1)
    return dtypes == {tf.float64} and not (ratio.size and np.mean(ratio > 0.01) > 0.25)


def _epsilon(tensor: tf.Tensor) -> float:
    return 2.0**-7 if tensor.dtype == tf.bfloat16 else float(np.finfo(tensor.dtype.name).eps)


def _error(actual: Sequence[Any], expected: Sequence[Any]) -> float:
    worst = 0.0
    for a, b in zip(map(np.asarray, actual), map(np.asarray, expected), strict=True):
        if a.shape != b.shape or (a.dtype.hasobject and not np.array_equal(a, b)):
            return np.inf
        if a.dtype.hasobject:
            continue
        a, b = a.astype(np.complex128), b.astype(np.complex128)
        differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
        if not (np.isfinite(a[differs]).all() and np.isfinite(b[differs]).all()):
            return np.inf
        if differs.any():
            scale = max(np.abs(x[np.isfinite(x)]).max() for x in (a, b))
            worst = max(worst, float(np.abs(a[differs] - b[differs]).max() / scale))
    return worst
