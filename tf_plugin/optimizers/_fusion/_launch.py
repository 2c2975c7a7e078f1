"""Wires jobs that have rules into one call of the native op."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from tf_plugin import _native
from tf_plugin.optimizers._fusion import _gradients
from tf_plugin.optimizers._fusion._reader import Source
from tf_plugin.optimizers._fusion._rules import Rule
from tf_plugin.optimizers._fusion._shared_values import SharedValues
from tf_plugin.optimizers._fusion._stages import Job

OP = _native.NativeOp("ApplyFusedUpdate")


class Launch:
    """It holds no tensor of a step, so it serves every step with the same variables."""

    def __init__(self, shared: SharedValues) -> None:
        self._shared = shared
        self._variables: dict[int, tf.Variable] = {}
        self._handles: dict[int, int] = {}
        self._regions: dict[str, int] = collections.defaultdict(lambda: len(self._regions))
        # Each input's place, by what it is and by the number of its job or of its shared value.
        self._inputs: dict[tuple[str, int], int] = collections.defaultdict(
            lambda: len(self._inputs)
        )
        self._dtypes: dict[int, tf.DType] = {}
        self._text = "update 1\n"
        self._eager_values: Any = None

    def add(
        self,
        number: int,
        job: Job | None,
        rule: Rule,
        variables: Sequence[tf.Variable],
        stream: int,
    ) -> None:
        """`number` is the job's place in a step's list, and `stream` selects its noise.

        Without a `job`, the rule reads only variables and shared values.
        """

        def word(source: Source) -> str:
            if source.kind == "state":
                variable = variables[source.number]
                place = self._handles.setdefault(id(variable.handle), len(self._handles))
                self._variables[place] = variable.handle
                return f"v{place}"
            if source.kind == "gradient" and job and _gradients.is_sparse(job.gradient):
                self._dtypes[number] = rule.dtype
                values, _ = self._inputs["values", number], self._inputs["indices", number]
                return f"s{values}"
            if source.kind in ("gradient", "touched"):
                return "gx"[source.kind == "touched"] + str(self._inputs[source.kind, number])
            if source.kind == "shared":
                return f"x{self._inputs['shared', source.number]}"
            if source.kind == "total":
                return f"+{source.number or ''}"
            return f"n{stream}.{source.number}" if source.kind == "noise" else f"t{source.number}"

        lines = [["job", rule.dtype.name, *map(str, job.value.shape if job else ())]]
        if job and job.lazy:
            lines.append(["lazy", word(Source("gradient"))[1:]])
        for each in rule.passes:
            operands = *map(word, each.inputs), ">", *map(word, each.outputs)
            lines.append(["run", str(self._regions[each.region]), *operands])
        self._text += "".join(" ".join(words) + "\n" for words in lines)

    def _shared_values(self, scalars: Mapping[str, tf.Tensor]) -> dict[int, tf.Tensor]:
        numbers = [number for kind, number in self._inputs if kind == "shared"]

        def emit(given: Mapping[str, tf.Tensor]) -> list[tf.Tensor]:
            return self._shared.emit(numbers, given, {})

        if not tf.executing_eagerly():
            return dict(zip(numbers, emit(scalars), strict=True))
        if numbers and self._eager_values is None:
            self._eager_values = tf.function(emit, autograph=False).get_concrete_function(scalars)
        return dict(zip(numbers, self._eager_values(scalars) if numbers else [], strict=True))

    def __call__(
        self, jobs: Sequence[Job], scalars: Mapping[str, Any], seed: Any, step: Any
    ) -> Any:
        shared = self._shared_values(scalars)

        def tensor(kind: str, number: int) -> tf.Tensor:
            if kind == "shared":
                return shared[number]
            gradient = jobs[number].gradient
            if kind == "touched":
                return _gradients.touched_rows(gradient, tuple(jobs[number].value.shape))
            if kind == "values":
                return tf.cast(gradient.values, self._dtypes[number])
            return gradient.indices if kind == "indices" else gradient

        return self._op([tensor(*key) for key in self._inputs], seed, step, 0)

    def of_shared_values(
        self, scalars: Mapping[str, Any], made: dict[int, Any], totals: int
    ) -> Any:
        """Adds the op to a graph, where all its inputs are shared values, such as those `made`."""
        inputs = self._shared.emit([number for _, number in self._inputs], scalars, made)
        return self._op(inputs, 0, 0, totals)

    def _op(self, inputs: list[tf.Tensor], seed: Any, step: Any, totals: int) -> Any:
        handles, regions = list(self._variables.values()), "".join(self._regions)
        return OP.native(
            handles, inputs, seed, step, regions=regions, jobs=self._text, totals=totals
        )


def zero_if_rows_exist(gradient: tf.IndexedSlices, shape: Sequence[int]) -> tf.Tensor:
    """Raises where an index is bad, even under XLA, which drops assertions."""
    inputs = [tf.cast(gradient.values, tf.float32), gradient.indices]
    jobs = f"update 1\njob float32 {' '.join(map(str, shape))}\nlazy 0\n"
    return OP.native([], inputs, 0, 0, regions="", jobs=jobs)
