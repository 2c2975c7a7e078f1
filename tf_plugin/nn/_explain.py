"""`explain`, which says what `accelerate` does with a model."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._text import table
from tf_plugin._tf import private
from tf_plugin.nn import _accelerate, _profile
from tf_plugin.nn._rewriting.hooks import Log
from tf_plugin.optimizers._fusion import _in_place

_LOSS, _OPTIMIZER, _OTHER = "loss", "optimizer", "between layers"
_NO_KERNEL = "nothing is faster than TensorFlow's ops"


class Row(NamedTuple):
    kind: str
    total: int
    accelerated: int
    reasons: tuple[str, ...]
    share: float | None


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """What `explain` returns. It prints as a table.

    Attributes:
        rows: A named tuple for each kind of layer, then for the loss and the optimizer:

            - `kind`: The name of the layers' class.
            - `total`, `accelerated`: How many such layers compute something, and how many of
              those run in native ops.
            - `reasons`: Why the others do not.
            - `share`: Their share of the time of all ops, from 0 to 1, or `None` without `profile`.
        note: What applies to the whole model, or an empty string.

    Examples:
        >>> model = keras.Sequential([keras.Input([3]), keras.layers.Dense(2)])
        >>> tf_plugin.explain(model, np.ones([4, 3])).rows[0][:3]
        ('Dense', 1, 1)
    """

    rows: tuple[Row, ...]
    note: str

    def __repr__(self) -> str:
        timed = any(row.share is not None for row in self.rows)
        lines = [
            [
                row.kind,
                f"{row.accelerated} of {row.total}" if row.total else "",
                *([f"{row.share or 0:.0%}"] if timed else []),
                "; ".join(row.reasons),
            ]
            for row in self.rows
        ]
        headings = ["kind", "accelerated", *["time"] * timed, "the others, because"]
        return "\n".join(filter(None, [table(headings, lines) if lines else "", self.note]))


def explain(
    model: keras.Model, x: Any, y: Any = None, *, batch_size: int = 32, profile: bool = False
) -> Report:
    """Says which of a model's layers `accelerate` makes faster, and why it leaves the others.

    It traces the model's call, with its loss and optimizer if there are targets. It does not call
    a `train_step` of your own. Weights and the optimizer's state stay as they were.

    Args:
        model: A Keras model. If it is not accelerated, the report says what would happen.
        x: Inputs as `fit` takes them. It uses their first batch.
        y: The targets. With them, and with a compiled model, it explains a step of training.
            Otherwise it explains a prediction.
        batch_size: How many of the arrays' examples to take.
        profile: Whether to also run some steps, and measure each kind's share of their time.

    Returns:
        A `Report`, which prints as a table.

    Raises:
        TypeError: If `model` is not a Keras 3 model.

    Examples:
        >>> layers = keras.layers.Dense(8, "relu"), keras.layers.Dense(2, dtype="float64")
        >>> model = tf_plugin.accelerate(keras.Sequential([keras.Input([3]), *layers]))
        >>> print(tf_plugin.explain(model, np.ones([4, 3])))
        kind   accelerated  the others, because
        Dense  1 of 2       it computes in float64
    """
    _accelerate.check_model(model)
    x, y, weights = _first_batch(x, y, _checks.integer("batch_size", batch_size, 1))
    if not model.built:
        model.compute_output_spec(tf.nest.map_structure(_spec_of, x))
    step = _Step(model, trains=y is not None and model.compiled)
    function = tf.function(step, autograph=False).get_concrete_function(x, y, weights)
    if step.obstacle:
        return Report((), f"Nothing is accelerated, because {step.obstacle}.")
    shares = None
    if _checks.flag("profile", profile):
        seconds = _profile.seconds_by_op(lambda: function(x, y, weights), function.variables)
        shares, total = collections.defaultdict[str, float](float), sum(seconds.values())
        for name, own in seconds.items():
            shares[step.kind_of(name)] += own / total
    note = "This is what `accelerate` would do. The model is not accelerated."
    return Report(tuple(step.rows(shares)), "" if _accelerate.is_accelerated(model) else note)


def _spec_of(tensor: tf.Tensor) -> keras.KerasTensor:
    return keras.KerasTensor(tensor.shape, tensor.dtype.name)


def _first_batch(x: Any, y: Any, size: int) -> tuple[Any, Any, Any]:
    batches = private.data_adapters.get_data_adapter(x, y, batch_size=size).get_tf_dataset()
    for batch in batches.take(1):
        return keras.utils.unpack_x_y_sample_weight(batch)
    raise ValueError("`x` holds no examples")


class _Step:
    """A step to trace, which keeps what was done to it."""

    def __init__(self, model: keras.Model, trains: bool) -> None:
        self._model, self._trains, self._log = model, trains, Log()
        self._optimizer = _in_place.spare_copy(model.optimizer) if trains else None
        self._optimizer_reasons: list[str] = []
        self.obstacle: str | None = None
        if model.run_eagerly or model.jit_compile:
            self.obstacle = "it runs eagerly" if model.run_eagerly else "XLA compiles it"

    def __call__(self, x: Any, y: Any, weights: Any) -> Any:
        model = self._model
        self.obstacle = self.obstacle or _accelerate.obstacle()
        if self.obstacle:
            return None
        options = {"training": self._trains} if model._call_has_training_arg else {}
        with tf.GradientTape() as tape:
            outputs = self._rewritten(functools.partial(model, x, **options), x)
            if not self._trains:
                return outputs
            with tf.name_scope(_LOSS):
                loss = functools.partial(model._compute_loss, x, y, outputs, weights)
                loss = self._rewritten(loss, (y, outputs))
        variables = model.trainable_weights
        if variables and self._optimizer is not None:
            gradients = tape.gradient(loss, variables)
            self._optimizer_reasons = _in_place.reasons(self._optimizer, gradients, variables)
            with tf.name_scope(_OPTIMIZER):
                self._optimizer.apply(gradients, variables)
        return loss

    def _rewritten(self, call: Any, given: Any) -> Any:
        return _accelerate.accelerated_call(self._model, call, given, self._log)

    def _scope_of(self, name: str) -> str:
        """That of the innermost layer that holds the op, or else the outermost one."""
        name = name.rpartition("gradient_tape/")[2]
        while "/" in name and name not in self._log.layers:
            name = name.rpartition("/")[0]
        return name

    def kind_of(self, name: str) -> str:
        scope = self._scope_of(name)
        layer = self._log.layers.get(scope)
        if layer is None or isinstance(layer, keras.Sequential | keras.Function):
            return scope if scope in (_LOSS, _OPTIMIZER) else _OTHER
        return type(layer).__name__

    def rows(self, shares: Mapping[str, float] | None) -> Iterable[Row]:
        log = self._log
        faster = set(map(self._scope_of, log.replaced))
        reasons = {self._scope_of(name): why for name, why in log.reasons.items() if why}
        computing = {*map(self._scope_of, log.left), *faster, *reasons}
        verdicts: dict[str, dict[Any, str | None]] = collections.defaultdict(dict)
        for scope in (x for x in [*log.layers, _LOSS] if x in computing):
            is_faster = scope in faster and scope not in reasons
            verdict = None if is_faster else reasons.get(scope, _NO_KERNEL)
            layer = log.layers.get(scope)
            # A layer that only hands work to those within it, as `Bidirectional` does, has no row.
            if verdict != _NO_KERNEL or layer is None or not layer._layers:
                verdicts[self.kind_of(scope)][id(layer)] = verdict
        verdicts.pop(_OTHER, None)
        if self._optimizer is not None:
            verdicts[_OPTIMIZER] = {None: "; ".join(self._optimizer_reasons) or None}
        for kind in dict.fromkeys([*verdicts, *(shares or ())]):
            own = list(verdicts[kind].values())
            why = tuple(dict.fromkeys(filter(None, own)))
            yield Row(
                kind, len(own), own.count(None), why, shares.get(kind, 0.0) if shares else None
            )
