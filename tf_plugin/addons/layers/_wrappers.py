"""Wrappers that control the size of another layer's kernel."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._native import exports
from tf_plugin._tf.keras_support import CheckedLayer, in_stateless_call


class _KernelWrapper(CheckedLayer, keras.layers.Wrapper):
    """It works in the dtype of the inner layer's variables, and leaves casting to that layer."""

    def __init__(self, layer: keras.Layer, **kwargs: Any) -> None:
        if not isinstance(layer, keras.Layer):
            raise ValueError(f"`layer` must be a Keras 3 layer; got {layer!r}")
        super().__init__(layer, **kwargs | {"dtype": layer.variable_dtype, "autocast": False})
        # The recurrent layers of Keras 3.16 compute a mask, but say that they have none.
        self.supports_masking = layer.supports_masking or isinstance(layer, keras.layers.RNN)

    @property
    def weights(self) -> list[keras.Variable]:
        """In the order of Addons, where the wrapper's state comes last."""
        return sorted(super().weights, key=lambda weight: weight is vars(self).get(self._state))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return self.layer.compute_output_shape(input_shape)

    def compute_output_spec(self, inputs: Any, **_: Any) -> Any:
        return self.layer.compute_output_spec(inputs)

    def compute_mask(self, inputs: Any, previous_mask: Any = None) -> Any:
        return self.layer.compute_mask(inputs, previous_mask)


@keras.saving.register_keras_serializable(package="Addons")
class SpectralNormalization(_KernelWrapper):
    """Keeps the largest singular value of a layer's kernel at 1 (Miyato et al. 2018).

    Each call in training divides the kernel, in place, by an estimate of that value.

    Args:
        layer: A layer with a `kernel` or with `embeddings`.
        power_iterations: How often each call refines the estimate.
        **kwargs: Arguments of `keras.Layer`.

    Raises:
        AttributeError: When it is built, if the layer has neither.

    Examples:
        >>> dense = keras.layers.Dense(1, kernel_initializer=keras.initializers.Constant(5.0))
        >>> layer = tf_plugin.addons.layers.SpectralNormalization(dense)
        >>> print(layer(tf.ones([1, 1]), training=True).numpy().round(3))
        [[1.]]
    """

    _state = "u"

    def __init__(self, layer: keras.Layer, power_iterations: int = 1, **kwargs: Any) -> None:
        super().__init__(layer, **kwargs)
        self.power_iterations = _checks.integer("power_iterations", power_iterations, least=1)

    def build(self, input_shape: Any = None) -> None:
        super().build(input_shape)
        kernel = getattr(self.layer, "kernel", getattr(self.layer, "embeddings", None))
        if not isinstance(kernel, keras.Variable):
            name = type(self.layer).__name__
            raise AttributeError(f"{name} has no variable `kernel` or `embeddings` to normalise")
        self.w, self.w_shape = kernel, list(kernel.shape)
        start = keras.initializers.TruncatedNormal(stddev=0.02)
        self.u = self.add_weight((1, kernel.shape[-1]), start, trainable=False, name="sn_u")

    def call(self, inputs: Any, training: Any = None) -> Any:
        if training:
            self.normalize_weights()
        return self.layer(inputs)

    def normalize_weights(self) -> None:
        """Refines the estimate, and divides the kernel by it."""
        kernel, before = tf.convert_to_tensor(self.w), tf.convert_to_tensor(self.u)
        matrix, right = tf.stop_gradient(tf.reshape(kernel, [-1, self.w_shape[-1]])), before
        for _ in range(self.power_iterations):
            left = tf.math.l2_normalize(tf.matmul(right, matrix, transpose_b=True))
            image = tf.matmul(left, matrix)
            right = tf.math.l2_normalize(image)
        estimate = tf.reduce_sum(image * right)
        # A kernel of zeros has no direction yet.
        self.u.assign(tf.where(estimate > 0, right, before))
        self.w.assign(kernel / tf.where(estimate > 0, estimate, tf.ones_like(estimate)))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"power_iterations": self.power_iterations}


@contextlib.contextmanager
def _without_activation(layer: keras.Layer) -> Iterator[None]:
    if "activation" not in vars(layer):
        yield
        return
    activation, vars(layer)["activation"] = layer.activation, keras.activations.linear
    try:
        yield
    finally:
        vars(layer)["activation"] = activation


@keras.saving.register_keras_serializable(package="Addons")
class WeightNormalization(_KernelWrapper):
    """Learns the length of each column of a kernel apart from its direction (Salimans 2016).

    The layer runs with the kernel `g * v / |v|`, where `v` is its own variable. Of a recurrent
    layer, that is the recurrent kernel. The first call sets `g`.

    Args:
        layer: A layer with a `kernel`, or a recurrent layer.
        data_init: If true, the first batch sets `g` to 1 / deviation, and the bias to
            -mean / deviation, of each of the plain layer's outputs before its activation. If
            false, or if an output does not vary, the layer starts as it is.
        **kwargs: Arguments of `keras.Layer`.

    Raises:
        ValueError: When it is built, if the layer has no kernel.

    Examples:
        >>> layer = tf_plugin.addons.layers.WeightNormalization(keras.layers.Dense(3), False)
        >>> print(layer(tf.ones([1, 2])).shape, layer.g.shape)
        (1, 3) (3,)
    """

    _state = "_initialized"

    def __init__(self, layer: keras.Layer, data_init: bool = True, **kwargs: Any) -> None:
        super().__init__(layer, **kwargs)
        self.data_init = _checks.flag("data_init", data_init)
        self.is_rnn = isinstance(layer, keras.layers.RNN)

    def build(self, input_shape: Any = None) -> None:
        super().build(input_shape)
        owner, name = (
            (self.layer.cell, "recurrent_kernel") if self.is_rnn else (self.layer, "kernel")
        )
        if not isinstance(kernel := getattr(owner, name, None), keras.Variable):
            raise ValueError(
                f"WeightNormalization needs a layer that contains a `{name}` variable; got "
                f"{type(owner).__name__}"
            )
        self.layer_depth, self.kernel_norm_axes = kernel.shape[-1], list(range(kernel.ndim - 1))
        self.g = self.add_weight((self.layer_depth,), "ones", name="g")
        self.v = kernel
        self._initialized = self.add_weight(
            (), "zeros", "bool", trainable=False, name="initialized"
        )

    def _kernel(self) -> tf.Tensor:
        return tf.math.l2_normalize(self.v, list(self.kernel_norm_axes)) * self.g

    def _lengths(self) -> tf.Tensor:
        return tf.sqrt(tf.reduce_sum(tf.square(self.v), list(self.kernel_norm_axes)))

    def _scope_with(self, kernel: tf.Tensor) -> keras.StatelessScope:
        """In it the inner layer sees this kernel, and what it assigns is held back."""
        others = [x for x in self.layer.variables if x is not self.v] if in_stateless_call() else []
        return keras.StatelessScope([(self.v, kernel), *((x, x) for x in others)], True)

    def _is_settled(self) -> bool:
        """Whether to leave out the first call's step, with which no converter folds the kernel."""
        if tf.executing_eagerly():
            return bool(tf.convert_to_tensor(self._initialized))
        if not exports.possible() or in_stateless_call():
            return False
        # A variable that this very trace has made has no value yet.
        with tf.init_scope(), contextlib.suppress(tf.errors.FailedPreconditionError):
            return tf.executing_eagerly() and self._is_settled()
        return False

    def call(self, inputs: Any) -> Any:
        if not self._is_settled():
            self._initialize_once(inputs)
        with self._scope_with(self._kernel()) as scope:
            before = {id(x): scope.get_current_value(x) for x in self.layer.variables}
            outputs = self.layer(inputs)
        for variable in self.layer.variables:  # Such as the seed of a recurrent layer's dropout.
            if (value := scope.get_current_value(variable)) is not before[id(variable)]:
                variable.assign(value)
        for loss in scope.losses:
            self.add_loss(loss)
        return outputs

    def _initialize_once(self, inputs: Any) -> None:
        bias = getattr(self.layer, "bias", None) if self.data_init else None
        variables = [self.g] if bias is None else [self.g, bias]
        current = [tf.convert_to_tensor(variable) for variable in variables]

        def first_values() -> list[tf.Tensor]:
            if not self.data_init:
                return [self._lengths()]
            mean, variance = self._moments_of_outputs(inputs)
            scale, varies = tf.math.rsqrt(variance + 1e-10), variance > 1e-10
            found = zip([scale, -mean * scale], [self._lengths(), *current[1:]], strict=False)
            return [tf.where(varies, from_data, plain) for from_data, plain in found]

        is_done = tf.convert_to_tensor(self._initialized)
        values = tf.nest.flatten(tf.cond(is_done, lambda: current, first_values))
        replicas = tf.distribute.get_replica_context()
        if replicas and replicas.num_replicas_in_sync > 1:  # Each has seen other examples.
            values = replicas.all_reduce("MEAN", values)
        for variable, before, value in zip(variables, current, values, strict=True):
            variable.assign(tf.where(is_done, before, tf.stop_gradient(value)))
        self._initialized.assign(True)

    def _moments_of_outputs(self, inputs: Any) -> list[tf.Tensor]:
        with self._scope_with(tf.convert_to_tensor(self.v)), _without_activation(self.layer):
            outputs = tf.nest.flatten(self.layer(inputs))[0]
        if getattr(self.layer, "data_format", None) == "channels_first":
            outputs = keras.ops.moveaxis(outputs, -len(self.layer.kernel_size) - 1, -1)
        width = outputs.shape[-1]
        if not self.is_rnn and width != self.layer_depth:
            raise ValueError(
                f"The last axis of the kernel of {type(self.layer).__name__} is not that of its "
                "outputs, so data cannot set its lengths. Pass `data_init=False`."
            )
        rows = tf.reshape(tf.cast(outputs, self.g.dtype), [-1, width])
        return [tf.tile(x, [self.layer_depth // width]) for x in tf.nn.moments(rows, [0])]  # Gates.

    def remove(self) -> keras.Layer:
        """Writes the normalised kernel into the inner layer.

        Returns:
            The inner layer, which now gives the same outputs by itself.
        """
        if self.built and tf.convert_to_tensor(self._initialized):
            self.v.assign(self._kernel())
            self.g.assign(tf.abs(self.g))  # The sign has gone into `v`.
        return self.layer

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"data_init": self.data_init}
