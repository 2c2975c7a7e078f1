"""Seeds: those of one call, and a Keras generator that threads can share."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_plugin._tf import keras_support, private
from tf_plugin.image._arguments import holds_tensors, with_shape

# RngReadAndSkip adds this to a state's first word.
_STRIDE = 256
# Sets the replicas' seeds far from those that users give to neighbouring layers.
_BETWEEN_REPLICAS = 1_327_217_885


def as_int64(seed: Any) -> Any:
    if not (isinstance(seed, keras.KerasTensor) or holds_tensors(seed)):
        if np.asarray(seed).dtype.kind not in "iu":
            raise TypeError(f"`seed` must hold integers of at most 64 bits; got {seed!r}")
        return tf.constant(np.asarray(seed).astype(np.int64))
    if not keras.backend.is_int_dtype(seed.dtype):
        raise TypeError(f"`seed` must hold integers; got {tf.as_dtype(seed.dtype).name}")
    return keras.ops.cast(seed, "int64")


def as_pair(seed: Any) -> tf.Tensor:
    seed = as_int64(seed)
    if seed.shape.rank == 0:
        return tf.stack([seed, tf.constant(0, tf.int64)])
    return with_shape(seed, "seed", [2], "[] or [2], for the whole call", ValueError)


class _State(keras.Variable):
    """`[count * _STRIDE, 0, seed]`, the layout of TensorFlow's Philox generator."""

    def _restore_from_tensors(self, tensors: dict[str, tf.Tensor]) -> Any:
        ((key, stored),) = tensors.items()
        # A checkpoint of `model.variables` may hold Keras's own layout, `[seed, count]`.
        converted = tf.stack([stored[1] * _STRIDE, 0, stored[0]])
        state = tf.cond(tf.size(stored) == 2, lambda: converted, lambda: stored)
        return super()._restore_from_tensors({key: state})


class AtomicSeedGenerator(keras.random.SeedGenerator):
    """Gives Keras's sequence of seeds, but none twice: not to two threads, nor to two replicas.

    Keras reads its counter and then writes it, so parallel calls can read the same count.
    """

    state: keras.Variable

    def __init__(self, seed: int | None) -> None:
        seed = private.make_default_seed() if seed is None else seed
        super().__init__(seed)
        with keras.name_scope(self.name, caller=self):
            self.state = _State(
                lambda shape, dtype: keras.ops.convert_to_tensor([0, 0, seed], dtype),
                shape=(3,),
                dtype=self.state.dtype,
                trainable=False,
                aggregation="none",
                name="seed_generator_state",
            )

    def next(self, ordered: bool = True) -> tf.Tensor:
        count, _, seed = tf.unstack(self._read_and_advance(), 3)
        replica = tf.distribute.get_replica_context()
        if replica is not None and replica.num_replicas_in_sync > 1:
            seed += tf.cast(replica.replica_id_in_sync_group, tf.int64) * _BETWEEN_REPLICAS
        return tf.stack([seed, count // _STRIDE])

    def _read_and_advance(self) -> tf.Tensor:
        variable = self.state.value
        if (
            keras_support.in_stateless_call()
        ):  # There the state is a value that no other call shares.
            before = tf.convert_to_tensor(variable)
            self.state.assign(before + tf.constant([_STRIDE, 0, 0], tf.int64))
            return before
        in_replica = tf.distribute.has_strategy() and not tf.distribute.in_cross_replica_context()
        if isinstance(variable, tf.distribute.DistributedValues) and not in_replica:
            variable = variable.values[0]
        return tf.raw_ops.RngReadAndSkip(
            resource=variable.handle,
            alg=tf.random.Algorithm.PHILOX.value,
            delta=tf.constant(1, tf.uint64),
        )
