"""Checks a backend's functions against TensorFlow."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._regions import native_op
from tf_plugin._regions.program import Claim
from tf_plugin._text import table
from tf_plugin.elementwise._backend import Backend, functions_of, resolve
from tf_plugin.elementwise._backend_functions import BackendFunction

Array = npt.NDArray[Any]
Range = tuple[float, float]

_TOLERANCES = {tf.float32: 1e-5, tf.float64: 1e-12}
_AWKWARD = [0.0, 1e-30, 1e-6, 0.5, 1, 2, 6, 20, 100, 1000, 1e30, np.inf]


class Result(NamedTuple):
    """One line of a `Verification`: how one C function compared with TensorFlow."""

    pattern: str
    symbol: str
    dtype: str
    error: float
    wrong_specials: int
    wrong_zero_signs: int
    problem: str | None


@dataclasses.dataclass(frozen=True, repr=False)
class Verification:
    """The result of `verify`. It prints as a table, and is true if no function has a problem.

    Attributes:
        ok: Whether no function has a problem.
        rows: A named tuple for each C function, with these fields:

            - `pattern`, `symbol`, `dtype`: Which function it is.
            - `error`: The largest error, relative for results above 1 and absolute below.
            - `wrong_specials`: How many NaNs and infinities differ from TensorFlow's.
            - `wrong_zero_signs`: How many zeros have the other sign. These are not a problem.
            - `problem`: A description of what is wrong, or `None`.

    Examples:
        >>> import subprocess
        >>> source = b"void copy(int n, float* x, float* out) { while (n--) out[n] = x[n]; }"
        >>> compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", "libcopy.so"]
        >>> _ = subprocess.run(compiler, input=source, check=True)
        >>> wrong = tf_plugin.elementwise.Backend.from_symbols(
        ...     "not_abs", "libcopy.so", {"abs(x)": "copy(n, x, out)"}
        ... )
        >>> verification = tf_plugin.elementwise.verify(wrong)
        >>> verification.ok, verification.rows[0].problem
        (False, 'gives -... for x=-...; TensorFlow gives ...')
    """

    rows: tuple[Result, ...]

    @property
    def ok(self) -> bool:
        """Whether no function has a problem."""
        return not any(result.problem for result in self.rows)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        rows = [[*r[:3], f"{r.error:.1e}", *r[4:6], r.problem or "ok"] for r in self.rows]
        headings = [
            "pattern",
            "symbol",
            "dtype",
            "error",
            "wrong NaN or inf",
            "wrong sign of 0",
            "result",
        ]
        return table(headings, rows)


def _cases(
    backend: Backend, function: BackendFunction, span: Range | None
) -> Iterator[list[Array]]:
    rng, count = np.random.default_rng(0), len(function.pattern.variables)
    awkward = np.array([*_AWKWARD, *np.negative(_AWKWARD), np.nan])
    draw = functools.partial(rng.uniform, *span) if span else functools.partial(rng.normal, 0, 3)
    if span:
        # A narrow format cannot tell the tiny values from 0.
        is_held = (awkward == 0) | (np.abs(awkward) >= 0.5)
        awkward = np.array([*span, *awkward[is_held & (span[0] < awkward) & (awkward < span[1])]])
    step, longest = backend.length_multiple, min(backend.max_length or 4096, 100_000)
    lengths = {0, 1, 2, 3, 7, 17, step - 1, step, step + 1, longest, longest + 1, 2 * longest + 3}
    for length in sorted(lengths | {50_001}):
        yield [np.asarray(draw(() if k in function.scalars else length)) for k in range(count)]
    grid = np.array(list(itertools.product(awkward, repeat=min(count, 2)))).T
    arrays = [*grid, *rng.choice(awkward, (max(count - 2, 0), grid.shape[1]))]
    if not function.scalars:
        yield arrays
    for scalar in awkward if function.scalars else ():
        yield [np.array(scalar) if k in function.scalars else x for k, x in enumerate(arrays)]


def _check(
    backend: Backend, function: BackendFunction, tolerance: float, span: Range | None
) -> Result:
    result, dtype = function.pattern.expand(function.dtype), function.dtype
    program, outputs = result.program, [result.index]
    claims = {result.index: Claim(backend.name, function.key, tuple(program.inputs))}
    described, runs = (function.pattern.text, function.symbol, dtype.name), []
    for case in _cases(backend, function, span):
        inputs = [tf.constant(np.asarray(x, dtype.as_numpy_dtype)) for x in case]
        try:
            (actual,) = native_op.run(program, outputs, claims, inputs, dtype)
        except (tf.errors.InternalError, tf.errors.ResourceExhaustedError) as error:
            message = error.message.partition("}} ")[2].partition(" [Op:")[0] or error.message
            return Result(*described, np.nan, 0, 0, message)
        (expected,) = native_op.portable(program, outputs, inputs, dtype)
        runs.append(
            np.reshape(np.broadcast_arrays(actual, expected, *inputs), (2 + len(inputs), -1))
        )

    got, wanted, *operands = np.concatenate(runs, 1).astype(float)
    finite = np.isfinite(got) & np.isfinite(wanted)
    specials = ~finite & (got != wanted) & ~(np.isnan(got) & np.isnan(wanted))
    zeros = (got == 0) & (wanted == 0) & (np.signbit(got) != np.signbit(wanted))
    with np.errstate(all="ignore"):
        errors = np.where(finite, np.abs(got - wanted) / np.maximum(np.abs(wanted), 1), 0)
    problem = None
    if errors.max() > tolerance or specials.any():
        worst = errors.argmax() if errors.max() > tolerance else specials.argmax()
        names = zip(function.pattern.variables, operands, strict=True)
        place = ", ".join(f"{name}={values[worst]:.7g}" for name, values in names)
        problem = f"gives {got[worst]:.9g} for {place}; TensorFlow gives {wanted[worst]:.9g}"
    return Result(*described, errors.max(), int(specials.sum()), int(zeros.sum()), problem)


def _span(given: Sequence[float]) -> Range:
    if np.shape(given) != (2,):
        raise TypeError(f"`input_range` must be a pair of numbers; got {given!r}")
    low, high = (_checks.finite("input_range", each) for each in given)
    if not low < high:
        raise ValueError(f"`input_range` must go from a lower number to a higher; got {given!r}")
    if max(-low, high) > float(tf.float32.max):
        raise ValueError(f"`input_range` must lie within that of float32; got {given!r}")
    return low, high


def verify(
    backend: Backend | str,
    *,
    tolerance: float | None = None,
    input_range: Sequence[float] | None = None,
) -> Verification:
    """Compares each function of a backend with TensorFlow, on awkward values and lengths.

    A function has a problem if it reports a failure, treats NaN or infinity differently, or has an
    error above `tolerance`. Zeros of the wrong sign are only counted, because the signs that
    TensorFlow itself gives depend on the length.

    Args:
        backend: A `Backend`, or the name of one.
        tolerance: The largest error allowed, relative for results above 1 and absolute below. The
            default is 1e-5 in float32 and 1e-12 in float64.
        input_range: The lowest and highest input to try, for hardware with a narrow format such as
            int8 or float16. By default, inputs include huge numbers, infinities and NaN.

    Returns:
        A `Verification`, which prints as a table and is true if no function has a problem.

    Raises:
        BackendError: If the backend is not loaded, or a later one has taken its name.

    Examples:
        >>> import subprocess
        >>> source = b"void square(int n, float* x, float* y) { while (n--) y[n] = x[n] * x[n]; }"
        >>> compiler = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", "libsquare.so"]
        >>> _ = subprocess.run(compiler, input=source, check=True)
        >>> backend = tf_plugin.elementwise.Backend.from_symbols(
        ...     "squares", "libsquare.so", {"square(x)": "square(n, x, out)"}
        ... )
        >>> tf_plugin.elementwise.verify(backend)
        pattern    symbol  dtype    error    wrong NaN or inf  wrong sign of 0  result
        square(x)  square  float32  0.0e+00  0                 0                ok
    """
    (found,), limit = resolve([backend]), _checks.optional_positive("tolerance", tolerance)
    span = None if input_range is None else _span(input_range)
    with tf.init_scope(), tf.device("CPU"):
        checks = (
            _check(found, f, limit or _TOLERANCES[f.dtype], span) for f in functions_of(found)
        )
        return Verification(tuple(checks))
