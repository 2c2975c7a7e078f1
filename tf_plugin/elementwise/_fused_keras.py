"""Keras models, losses and metrics that compute through a fused function."""

from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _keras
from tf_plugin._keras import wrapper_model
from tf_plugin.elementwise._backend import resolve
from tf_plugin.elementwise._explanation import Explanation
from tf_plugin.elementwise._fused_function import Backends, FusedFunction


@keras.saving.register_keras_serializable(package="tf_plugin")
class FusedModel(wrapper_model.WrapperModel):
    def __init__(self, original: keras.Layer, backends: Backends, **arguments: Any) -> None:
        super().__init__(original, **arguments)
        self._traces = _Traces(original, backends)

    def _call_original(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        outputs, losses = self._traces.current()(arguments, keywords)
        for loss in losses:
            self.add_loss(loss)
        return outputs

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
        return self._traces.current().explain((inputs, *others), keywords)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "backends": self._traces.backends}


class _Traces:
    """A layer's fused call, made anew when a setting such as `trainable` or a rate has changed."""

    def __init__(self, layer: keras.Layer, backends: Backends) -> None:
        self._layer, self.backends = layer, [each.name for each in resolve(backends)]
        self._latest: tuple[Any, FusedFunction] | None = None

    @tf.autograph.experimental.do_not_convert
    def current(self) -> FusedFunction:
        layer, settings, latest = self._layer, _keras.settings_of(self._layer), self._latest
        if latest is None or latest[0] != settings:

            def forward(arguments: Any, keywords: Any) -> Any:
                # Added losses are returned as results, or they would leak from the trace.
                with _keras.diverted_losses(layer) as losses:
                    outputs = layer(*arguments, **keywords)
                return outputs, losses

            latest = settings, FusedFunction(forward, self.backends, reduce_retracing=True)
            self._latest = latest
        return latest[1]


class _Stored:
    """What fused losses and metrics share: saving, `explain` and the original's attributes."""

    original: Any
    _fused: FusedFunction

    def explain(self, *arguments: Any, **keywords: Any) -> Explanation:
        """Tells what becomes of each op, without running the loss or metric.

        Args:
            *arguments: `y_true` and `y_pred`, as tensors or `tf.TensorSpec`s.
            **keywords: Other arguments of the call, such as `sample_weight`.

        Returns:
            An `Explanation`, which prints as a table.
        """
        return self._fused.explain(*arguments, **keywords)

    def get_config(self) -> dict[str, Any]:
        original = keras.saving.serialize_keras_object(self.original)
        return {"original": original, "backends": self._fused._backends}

    @classmethod
    def from_config(cls: Any, config: dict[str, Any]) -> Any:
        return cls(keras.saving.deserialize_keras_object(config["original"]), config["backends"])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "original" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.original, name)


@keras.saving.register_keras_serializable(package="tf_plugin")
class FusedLoss(_Stored, keras.Loss):
    def __init__(self, original: keras.Loss, backends: Backends) -> None:
        super().__init__(original.name, original.reduction, original.dtype)
        self.original, self._fused = original, FusedFunction(original, backends)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._fused(*arguments, **keywords)

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return self.original.call(y_true, y_pred)


@keras.saving.register_keras_serializable(package="tf_plugin")
class FusedMetric(_Stored, keras.Metric):
    def __init__(self, original: keras.Metric, backends: Backends) -> None:
        super().__init__(original.dtype, original.name)
        self.original, self._fused = original, FusedFunction(original, backends)
        self._direction = getattr(original, "_direction", None)  # `EarlyStopping` reads this.

    def update_state(self, *arguments: Any, **keywords: Any) -> None:
        self._fused(*arguments, **keywords)

    def result(self) -> Any:
        return self.original.result()

    def reset_state(self) -> None:
        self.original.reset_state()
