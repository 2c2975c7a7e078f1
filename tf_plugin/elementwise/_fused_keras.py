"""Keras models, losses and metrics whose ops are fused in the trace that calls them."""

from typing import Any

import keras
import tensorflow as tf

from tf_plugin._tf import keras_support
from tf_plugin._tf.keras_support import wrapper_model
from tf_plugin.elementwise._explanation import Explanation
from tf_plugin.elementwise._fuser import Backends, Fuser, where_in
from tf_plugin.elementwise._matching import Predicate


@keras.saving.register_keras_serializable(package="tf_plugin")
class FusedModel(wrapper_model.WrapperModel):
    def __init__(
        self, original: keras.Layer, backends: Backends, where: Predicate | None, **arguments: Any
    ) -> None:
        super().__init__(original, **arguments)
        self._fuser = Fuser(backends, where)

    def _call_original(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if not self._fuser.needs_a_trace():
            return self._fuser.inline(self.original, arguments, keywords)
        outputs, losses = self._fuser.call_afresh(self._with_losses, arguments, keywords)
        for loss in losses:
            self.add_loss(loss)
        return outputs

    def _with_losses(self, *arguments: Any, **keywords: Any) -> Any:
        """Returns added losses as results, or they would leak from a trace of our own."""
        with keras_support.diverted_losses(self.original) as losses:
            outputs = self.original(*arguments, **keywords)
        return outputs, losses

    def explain(
        self, inputs: Any = None, *others: Any, training: bool | None = None, **keywords: Any
    ) -> Explanation:
        """Tells what becomes of each op, without running the model.

        Args:
            inputs: Tensors or `tf.TensorSpec`s. A functional model uses its own inputs by default.
            *others: Further positional arguments of the model's call.
            training: Whether to explain the call for training or for inference.
            **keywords: Further keyword arguments of the model's call.

        Returns:
            An `Explanation`, which prints as a table.

        Raises:
            ValueError: If `inputs` is not given and the model does not know its own.
        """
        if inputs is None:
            if (known := wrapper_model.inputs_of(self)) is None:
                raise ValueError("Give `inputs`: this model does not know its own")
            inputs = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), known)
        keywords = wrapper_model.with_training(keywords, training)
        with keras_support.diverted_losses(self.original):
            return self._fuser.explain(self.original, (inputs, *others), keywords)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self._fuser.get_config()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return super().from_config({**config, "where": where_in(config)})


class _Stored:
    """What fused losses and metrics share: saving, `explain` and the original's attributes."""

    original: Any
    _fuser: Fuser

    @tf.autograph.experimental.do_not_convert
    def _call(self, method: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        run = self._fuser.call_afresh if self._fuser.needs_a_trace() else self._fuser.inline
        return run(method, arguments, keywords)

    def explain(self, *arguments: Any, **keywords: Any) -> Explanation:
        """Tells what becomes of each op, without running the loss or metric.

        Args:
            *arguments: `y_true` and `y_pred`, as tensors or `tf.TensorSpec`s.
            **keywords: Other arguments of the call, such as `sample_weight`.

        Returns:
            An `Explanation`, which prints as a table.
        """
        return self._fuser.explain(self.original, arguments, keywords)

    def get_config(self) -> dict[str, Any]:
        original = keras.saving.serialize_keras_object(self.original)
        return {"original": original, **self._fuser.get_config()}

    @classmethod
    def from_config(cls: Any, config: dict[str, Any]) -> Any:
        original = keras.saving.deserialize_keras_object(config["original"])
        return cls(original, config["backends"], where_in(config))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "original" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        passed_on = name[0] != "_" and "original" in vars(self)
        if passed_on:
            setattr(self.original, name, value)
        if not passed_on or name in vars(self):
            super().__setattr__(name, value)


@keras.saving.register_keras_serializable(package="tf_plugin")
class FusedLoss(_Stored, keras.Loss):
    def __init__(self, original: keras.Loss, backends: Backends, where: Predicate | None) -> None:
        super().__init__(original.name, original.reduction, original.dtype)
        self.original, self._fuser = original, Fuser(backends, where)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._call(self.original, arguments, keywords)

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return self.original.call(y_true, y_pred)


@keras.saving.register_keras_serializable(package="tf_plugin")
class FusedMetric(_Stored, keras.Metric):
    def __init__(self, original: keras.Metric, backends: Backends, where: Predicate | None) -> None:
        super().__init__(original.dtype, original.name)
        self.original, self._fuser = original, Fuser(backends, where)
        self._direction = getattr(original, "_direction", None)  # `EarlyStopping` reads this.

    def update_state(self, *arguments: Any, **keywords: Any) -> None:
        self._call(self.original.update_state, arguments, keywords)

    def result(self) -> Any:
        return self.original.result()

    def reset_state(self) -> None:
        self.original.reset_state()
