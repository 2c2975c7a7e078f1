"""A conditional random field as the last layer of a tagger."""

import math
from typing import Any

import keras
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._tf import graphs, keras_support
from tf_plugin.addons.text._decoding import crf_decode
from tf_plugin.addons.text._masks import pass_masks_in_callers, pass_masks_to

_PADDING_RULE = (
    "CRF does not support left padding, or a masked step inside a sequence. Pad at the end, as "
    "with `pad_sequences(..., padding='post')`, and give unknown words an id other than 0."
)


@keras.saving.register_keras_serializable(package="Addons")
class CRF(keras_support.CheckedLayer):
    """Turns each step's features into potentials for its tags, and finds the best path.

    It takes `[batch, steps, features]`, with a mask if the sequences are padded at their ends. It
    returns a list: the int32 tags, the potentials, the int64 lengths and the transitions. Train it
    by giving the last three to `crf_log_likelihood`, or use `CRFModelWrapper`, which does that.
    Under mixed precision it computes in float32.

    Args:
        units: The number of tags.
        chain_initializer: For `chain_kernel`, the score of each move, as `[from, to]`.
        use_boundary: Whether to learn `left_boundary` and `right_boundary`, which are added to the
            potentials of each sequence's first and last step.
        boundary_initializer: For those two.
        use_kernel: Whether a dense layer makes the potentials. Otherwise they are the inputs.
        **kwargs: Those of `keras.Layer`.

    Examples:
        >>> outputs = tf_plugin.addons.layers.CRF(3)(tf.ones([2, 5, 8]))
        >>> [tuple(x.shape) for x in outputs]
        [(2, 5), (2, 5, 3), (2,), (3, 3)]
    """

    def __init__(
        self,
        units: int,
        chain_initializer: Any = "orthogonal",
        use_boundary: bool = True,
        boundary_initializer: Any = "zeros",
        use_kernel: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        # Sums over long sequences are too coarse in 16 bits.
        self.autocast = False
        self.supports_masking = True
        self.units = _checks.integer("units", units, least=1)
        self.chain_initializer = keras.initializers.get(chain_initializer)
        self.use_boundary = _checks.flag("use_boundary", use_boundary)
        self.boundary_initializer = keras.initializers.get(boundary_initializer)
        self.use_kernel = _checks.flag("use_kernel", use_kernel)

        def weight(name: str, rank: int, initializer: Any) -> keras.Variable:
            shape = (self.units,) * rank
            return self.add_weight(shape=shape, initializer=initializer, autocast=False, name=name)

        self.chain_kernel = weight("chain_kernel", 2, self.chain_initializer)
        if self.use_boundary:
            self.left_boundary = weight("left_boundary", 1, self.boundary_initializer)
            self.right_boundary = weight("right_boundary", 1, self.boundary_initializer)
        if self.use_kernel:
            self._dense = keras.layers.Dense(self.units, dtype=self.variable_dtype, name="dense")
            self._dense.trainable = self.trainable
        pass_masks_in_callers()

    def build(self, input_shape: Any) -> None:
        if len(input_shape) != 3 or isinstance(input_shape[0], tuple | list):
            raise ValueError(f"CRF takes one [batch, steps, features] tensor; got {input_shape}")
        if self.use_kernel:
            self._dense.build(input_shape)
        elif input_shape[2] not in (None, self.units):
            raise ValueError(
                f"With `use_kernel=False`, CRF needs a feature for each of its {self.units} tags; "
                f"got shape {input_shape}"
            )

    @tf.autograph.experimental.do_not_convert
    def call(self, inputs: tf.Tensor, mask: Any = None) -> list[tf.Tensor]:
        if mask is None and pass_masks_in_callers():
            raise ValueError(
                "The CRF got no mask, and a recurrent or TimeDistributed layer of the model drops "
                "its own. Set `supports_masking = True` on that layer, or pass `mask=`."
            )
        potentials = tf.cast(inputs, self.variable_dtype)
        if self.use_kernel:
            potentials = self._dense(potentials)
        counted = _as_mask(mask, potentials)
        if self.use_boundary:
            boundaries = self.left_boundary, self.right_boundary
            potentials = self.add_boundary_energy(potentials, counted, *boundaries)
        lengths = self.mask_to_sequence_length(counted)
        tags, _ = self.get_viterbi_decoding(potentials, lengths)
        if mask is not None:
            tags, potentials = _refuse_gaps(counted, tags, potentials)
        return [tags, potentials, lengths, tf.identity(self.chain_kernel)]

    def mask_to_sequence_length(self, mask: Any) -> tf.Tensor:
        """Counts the steps of each sequence.

        Args:
            mask: Booleans, as `[batch, steps]`.

        Returns:
            The int64 counts.
        """
        return tf.reduce_sum(tf.cast(mask, tf.int64), 1)

    def add_boundary_energy(self, potentials: Any, mask: Any, start: Any, end: Any) -> tf.Tensor:
        """Adds scores to the first and the last step of each sequence.

        Args:
            potentials: As `[batch, steps, tags]`.
            mask: Booleans, as `[batch, steps]`, or None if every step counts.
            start: What to add to the first step, as `[tags]`.
            end: What to add to the last.

        Returns:
            The new potentials.
        """
        potentials = tf.convert_to_tensor(potentials)
        counted = _as_mask(mask, potentials)
        for scores, from_the_end in ((start, False), (end, True)):
            places = tf.cumsum(tf.cast(counted, tf.int64), 1, reverse=from_the_end)
            is_boundary = (counted & (places == 1))[..., None]
            scores = tf.cast(scores, potentials.dtype)
            potentials += tf.where(is_boundary, scores, tf.zeros_like(scores))
        return potentials

    def get_viterbi_decoding(self, potentials: Any, sequence_length: Any) -> tuple[Any, Any]:
        """Calls `crf_decode` with the layer's transitions.

        Args:
            potentials: As `[batch, steps, tags]`.
            sequence_length: How many steps of each sequence count, as `[batch]`.

        Returns:
            The best paths and their scores.
        """
        return crf_decode(potentials, self.chain_kernel, sequence_length)

    def compute_mask(self, inputs: Any, mask: Any = None) -> list[Any] | None:
        return None if mask is None else [mask, None, None, None]

    def compute_output_shape(self, input_shape: Any) -> list[tuple[Any, ...]]:
        batch, steps, _ = input_shape
        return [(batch, steps), (batch, steps, self.units), (batch,), (self.units, self.units)]

    def compute_output_spec(self, inputs: Any, mask: Any = None) -> list[keras.KerasTensor]:
        _check_rank(mask)
        pass_masks_to(inputs)
        dtypes = "int32", self.variable_dtype, "int64", self.variable_dtype
        return list(map(keras.KerasTensor, self.compute_output_shape(inputs.shape), dtypes))

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "units": self.units,
            "chain_initializer": keras.initializers.serialize(self.chain_initializer),
            "use_boundary": self.use_boundary,
            "boundary_initializer": keras.initializers.serialize(self.boundary_initializer),
            "use_kernel": self.use_kernel,
        }


def _check_rank(mask: Any) -> None:
    if mask is not None and len(mask.shape) != 2:
        raise ValueError(f"The mask of a CRF must have shape [batch, steps]; got {mask.shape}")


def _as_mask(mask: Any, potentials: tf.Tensor) -> tf.Tensor:
    shape = tf.shape(potentials)[:2]
    if mask is None:
        return tf.ones(shape, tf.bool)
    mask = tf.cast(mask, tf.bool)
    _check_rank(mask)
    checks = graphs.require_sizes(tf.shape(mask), shape, "The mask must have shape [batch, steps]")
    return graphs.after(checks, mask)


def _refuse_gaps(
    counted: tf.Tensor, tags: tf.Tensor, potentials: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """A length cannot describe a sequence with a masked step before one that counts."""
    has_gap = tf.reduce_any(counted[:, 1:] & ~counted[:, :-1], 1, keepdims=True)
    if tf.executing_eagerly() and tf.reduce_any(has_gap):
        raise NotImplementedError(_PADDING_RULE)
    if graphs.tracing_for_xla():  # It cannot raise.
        nan = tf.constant(math.nan, potentials.dtype)
        return tf.where(has_gap, -1, tags), tf.where(has_gap[..., None], nan, potentials)
    checks = graphs.require(~has_gap, _PADDING_RULE)
    return graphs.after(checks, tags), graphs.after(checks, potentials)
