"""A model that puts a CRF on top of another, and trains both on its likelihood."""

from typing import Any

import keras
import tensorflow as tf

from tf_plugin._tf import keras_support
from tf_plugin.addons.text._layer import CRF
from tf_plugin.addons.text._masks import pass_masks_through
from tf_plugin.addons.text._scores import crf_log_likelihood

_OF_THE_LAYER = "units", "chain_initializer", "use_boundary", "boundary_initializer", "use_kernel"


def _for_tags(metric: Any) -> Any:
    """Keras would take the steps for classes, and choose its categorical accuracy."""
    is_accuracy = isinstance(metric, str) and metric.lower() in ("accuracy", "acc")
    return keras.metrics.Accuracy(name=metric) if is_accuracy else metric


def _column(sample_weight: Any, dtype: tf.DType) -> tf.Tensor:
    weights = tf.cast(sample_weight, dtype)
    if weights.shape.rank is not None and weights.shape[1:].as_list() not in ([], [1]):
        raise ValueError(
            "A CRF's loss is not a sum over steps, so `sample_weight` must have one weight for "
            f"each sequence; got shape {weights.shape}. Use a mask to leave out padding."
        )
    return tf.reshape(weights, [-1, 1])


@keras.saving.register_keras_serializable(package="Addons")
class CRFModelWrapper(keras.Model):
    """Makes a tagger from a model that gives `[batch, steps, features]`.

    Compile it without a loss, and fit it on `[batch, steps]` tags. Its loss is the mean over
    sequences of the negative log likelihood, which it reports as `crf_loss`, plus what the layers
    add. It predicts the best path, which is also what metrics get. Steps that `base_model` masks
    are left out. A sample weight applies to a whole sequence.

    Args:
        base_model: The model that gives the features.
        units: The number of tags.
        chain_initializer: As for `CRF`, which is the attribute `crf_layer`.
        use_boundary: As for `CRF`.
        boundary_initializer: As for `CRF`.
        use_kernel: As for `CRF`.
        **kwargs: Those of `keras.Model`.

    Examples:
        >>> words = keras.Sequential([keras.layers.Embedding(10, 4, mask_zero=True)])
        >>> model = tf_plugin.addons.text.CRFModelWrapper(words, 3)
        >>> model(np.array([[7, 2, 0]])).shape
        TensorShape([1, 3])
    """

    def __init__(
        self,
        base_model: keras.Model,
        units: int,
        chain_initializer: Any = "orthogonal",
        use_boundary: bool = True,
        boundary_initializer: Any = "zeros",
        use_kernel: bool = True,
        **kwargs: Any,
    ) -> None:
        if not isinstance(base_model, keras.Layer):
            raise TypeError(f"`base_model` must be a Keras 3 model or layer; got {base_model!r}")
        super().__init__(**kwargs)
        self.autocast = False  # The inputs are for the base model to convert.
        self.supports_masking = True
        self.crf_layer = CRF(
            units,
            chain_initializer,
            use_boundary,
            boundary_initializer,
            use_kernel,
            dtype=self.dtype_policy,
            trainable=self.trainable,
            name="crf",
        )
        self.base_model = base_model
        pass_masks_through(base_model)
        self._crf_loss = keras.metrics.Mean(name="crf_loss")

    def call(
        self,
        inputs: Any,
        training: bool | None = None,
        mask: Any = None,
        return_crf_internal: bool = False,
    ) -> Any:
        """With `return_crf_internal` it gives `(potentials, lengths, transitions), tags`."""
        keras_support.check_environment(self, inputs)
        pass_masks_through(self.base_model)
        has_mask = any(each is not None for each in keras.tree.flatten(mask))
        features = self.base_model(inputs, training=training, **{"mask": mask} if has_mask else {})
        if keras.tree.is_nested(features):
            raise ValueError(f"`base_model` must give one tensor; got {features}")
        tags, *internal = self.crf_layer(features)
        return (tuple(internal), tags) if return_crf_internal else tags

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = None,
        loss_weights: Any = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        *arguments: Any,
        **keywords: Any,
    ) -> None:
        """As in Keras, but `loss` and `loss_weights` are not used."""
        both = keras.tree.map_structure(_for_tags, (metrics, weighted_metrics))
        super().compile(optimizer, None, None, *both, *arguments, **keywords)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        # Keras does not restore the optimizer of a model with its own `compile`.
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.built and self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)

    def fit(self, *arguments: Any, **keywords: Any) -> Any:
        """As in Keras, but without `class_weight`, for which Keras would take steps as classes."""
        if keywords.get("class_weight") is not None:
            raise ValueError("A sequence of tags has no one class, so use `sample_weight` instead")
        return super().fit(*arguments, **keywords)

    def unpack_training_data(self, data: Any) -> tuple[Any, Any, Any]:
        """Takes a batch apart.

        Args:
            data: `(x, y)` or `(x, y, sample_weight)`.

        Returns:
            All three, of which the last may be None.
        """
        x, y, sample_weight = keras.utils.unpack_x_y_sample_weight(data)
        if y is None:
            raise ValueError("A CRF is trained and evaluated on tags, but no `y` was given")
        return x, y, sample_weight

    def compute_crf_loss(
        self, potentials: Any, sequence_length: Any, kernel: Any, y: Any, sample_weight: Any = None
    ) -> tf.Tensor:
        """Computes the loss of a batch, without what the layers add.

        Args:
            potentials: As `[batch, steps, tags]`.
            sequence_length: How many steps of each sequence count, as `[batch]`.
            kernel: The score of each move, as `[from, to]`.
            y: The true tags, as `[batch, steps]`.
            sample_weight: A weight for each sequence, or None.

        Returns:
            The mean of the weighted negative log likelihoods.
        """
        losses = -crf_log_likelihood(potentials, y, sequence_length, kernel)[0]
        if sample_weight is not None:
            losses *= _column(sample_weight, losses.dtype)[:, 0]
        # A replica's share of the last batch may be empty.
        return tf.math.divide_no_nan(tf.reduce_sum(losses), tf.cast(tf.size(losses), losses.dtype))

    def _loss_and_logs(self, data: Any, training: bool) -> tuple[tf.Tensor, dict[str, Any]]:
        x, y, sample_weight = self.unpack_training_data(data)
        (potentials, lengths, kernel), tags = self(x, training=training, return_crf_internal=True)
        crf_loss = self.compute_crf_loss(potentials, lengths, kernel, y, sample_weight)
        loss = crf_loss + sum(tf.reduce_sum(tf.cast(each, crf_loss.dtype)) for each in self.losses)
        total = next(metric for metric in self.metrics if metric.name == "loss")
        for tracker, value in ((total, loss), (self._crf_loss, crf_loss)):
            tracker.update_state(value, sample_weight=tf.shape(tags)[0])
        weights = None if sample_weight is None else _column(sample_weight, loss.dtype)
        return loss, self.compute_metrics(x, y, tags, weights)

    def train_step(self, data: Any) -> dict[str, Any]:
        with tf.GradientTape() as tape:
            loss, logs = self._loss_and_logs(data, training=True)
            # The optimizer sums the replicas' gradients.
            replicas = tf.distribute.get_strategy().num_replicas_in_sync
            loss = self.optimizer.scale_loss(loss / replicas)
        weights = self.trainable_weights
        if weights:
            self.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return logs

    def test_step(self, data: Any) -> dict[str, Any]:
        return self._loss_and_logs(data, training=False)[1]

    def get_config(self) -> dict[str, Any]:
        of_layer = self.crf_layer.get_config()
        return {
            **{key: of_layer[key] for key in (*_OF_THE_LAYER, "dtype")},
            "name": self.name,
            "trainable": self.trainable,
            "base_model": keras.saving.serialize_keras_object(self.base_model),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "CRFModelWrapper":
        base_model = keras.saving.deserialize_keras_object(config["base_model"], custom_objects)
        return cls(**{**config, "base_model": base_model})

    def get_build_config(self) -> dict[str, Any] | None:
        # The base model builds itself. Keras would call it on floats, which may not suit it.
        return self.crf_layer.get_build_config()

    def build_from_config(self, config: dict[str, Any]) -> None:
        self.crf_layer.build_from_config(config)
        self.built = True
