"""Normalisation of each example by itself. Keras has the mathematics."""

from typing import Any

import keras

from tf_plugin import _checks
from tf_plugin._tf.keras_support import CheckedLayer


@keras.saving.register_keras_serializable(package="Addons")
class GroupNormalization(CheckedLayer, keras.layers.GroupNormalization):
    """Normalises each example over each group of its channels (Wu and He 2018).

    Args:
        groups: The number of groups, which must divide the channels; -1 is one for each channel.
        axis: The axis of the channels.
        epsilon: A small number that is added to the variance.
        center: Whether to add a learned `beta` for each channel.
        scale: Whether to multiply by a learned `gamma` for each channel.
        beta_initializer: A Keras initializer, or its name.
        gamma_initializer: The same, for `gamma`.
        beta_regularizer: A Keras regularizer, or its name.
        gamma_regularizer: The same, for `gamma`.
        beta_constraint: A Keras constraint, or its name.
        gamma_constraint: The same, for `gamma`.
        **kwargs: Arguments of `keras.Layer`.

    Examples:
        >>> layer = tf_plugin.addons.layers.GroupNormalization(groups=2)
        >>> print(layer(tf.constant([[0.0, 2.0, 50.0, 10.0]])).numpy().round(2))
        [[-1.  1.  1. -1.]]
    """

    def __init__(
        self,
        groups: int = 32,
        axis: int = -1,
        epsilon: float = 0.001,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        if _checks.integer("groups", groups, least=-1) == 0:
            raise ValueError("`groups` must be positive, or -1 for one group for each channel")
        if _checks.integer("axis", axis, least=-(2**63)) == 0:
            raise ValueError("`axis` must be that of the channels; axis 0 is the batch")
        super().__init__(
            groups=int(groups),
            axis=int(axis),
            center=center,
            scale=scale,
            beta_initializer=beta_initializer,
            gamma_initializer=gamma_initializer,
            beta_regularizer=beta_regularizer,
            gamma_regularizer=gamma_regularizer,
            beta_constraint=beta_constraint,
            gamma_constraint=gamma_constraint,
            **kwargs,
        )
        self.epsilon = _checks.not_negative("epsilon", epsilon)  # Keras would refuse zero.

    def build(self, input_shape: Any) -> None:
        if abs(self.axis) >= len(input_shape):
            raise ValueError(
                f"`axis` {self.axis} is no axis of channels in the shape {input_shape}"
            )
        super().build(input_shape)


@keras.saving.register_keras_serializable(package="Addons")
class InstanceNormalization(GroupNormalization):
    """Normalises each channel of each example (Ulyanov et al. 2016).

    Args:
        **kwargs: Arguments of `GroupNormalization`. `groups` is always -1.

    Examples:
        >>> layer = tf_plugin.addons.layers.InstanceNormalization()
        >>> print(layer(tf.constant([[[0.0, 50.0], [2.0, 10.0]]])).numpy().round(2))
        [[[-1.  1.]
          [ 1. -1.]]]
    """

    def __init__(self, **kwargs: Any) -> None:
        kwargs["groups"] = -1
        super().__init__(**kwargs)
