"""Strings to indices, inside a model."""

import collections
from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin._tf import graphs, keras_support
from tf_plugin.trees._data._fields import for_tensors
from tf_plugin.trees._data._forest import Array, Forest, Tree
from tf_plugin.trees._layers._tree_layer import JitAwareLayer

_EMPTY, _UNKNOWN = 0, 1


def _tensor(strings: npt.ArrayLike) -> tf.Tensor:
    return tf.constant(for_tensors(np.asarray(strings, object)), tf.string)


def _fingerprints(strings: Any) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(strings, 2**63 - 1)


@keras.saving.register_keras_serializable(package="tf_plugin")
class Vocabulary(JitAwareLayer):
    """A layer that maps strings to indices, and is saved with its model.

    Index 0 is the empty string, which stands for no token and for padding. Index 1 is any unknown
    string. `len(vocabulary)` counts these two, so it is the size to give an `Embedding`.

    Args:
        tokens: Distinct, non-empty strings, which get the indices from 2 on. To collect them from
            a corpus, use `Vocabulary.count`.
        **layer_arguments: Arguments of `keras.Layer`, such as `name`.

    Call arguments:
        strings: Strings of any shape. Integers pass through unchanged, so the same model also
            takes the result of `encode`.

    Returns:
        The int32 indices, in the shape of `strings`.

    Raises:
        ValueError: If a token is empty or repeated, or if the layer gets strings under XLA.

    Examples:
        >>> vocabulary = tf_plugin.trees.Vocabulary(["cat", "dog"])
        >>> len(vocabulary), vocabulary(["dog", "", "emu"]).numpy().tolist()
        (4, [3, 0, 1])
    """

    def __init__(self, tokens: Iterable[str], **layer_arguments: Any) -> None:
        super().__init__(**layer_arguments)
        listed = [tokens] if isinstance(tokens, str) else list(tokens)
        counts = collections.Counter(listed)
        for token, count in counts.items():
            if not isinstance(token, str) or not token or count > 1 or token is tokens:
                raise ValueError(
                    f"`tokens` must be a list of distinct strings, none empty; got {token!r}. To "
                    "collect them from a corpus, use Vocabulary.count"
                )
        # Tokens are kept in an array, because Keras searches lists and dicts on every save.
        self._tokens = np.array([str(token) for token in listed], object)
        with tf.init_scope():
            keys = _fingerprints(_tensor(["", *self._tokens])).numpy()
        order = np.argsort(keys)
        # Searching constants needs no table, which every export would have to track.
        self._keys, self._indices = keys[order], np.where(order == 0, _EMPTY, order + 1)
        if (clashes := np.flatnonzero(np.diff(self._keys) == 0)).size:
            clash = self.decode(self._indices[clashes[0] : clashes[0] + 2]).tolist()
            raise ValueError(f"The tokens {clash} have the same fingerprint; leave one out")

    @classmethod
    def count(
        cls,
        strings: Iterable[str],
        min_count: int = 1,
        max_size: int | None = None,
        **layer_arguments: Any,
    ) -> "Vocabulary":
        """Makes a vocabulary from a corpus, with the commonest strings first.

        Args:
            strings: The strings of the corpus, such as `forest.tokens`. Empty ones are ignored.
            min_count: How often a string must occur to be included.
            max_size: A limit on `len(vocabulary)`, which counts the two reserved indices.
            **layer_arguments: Arguments of `keras.Layer`, such as `name`.

        Returns:
            A `Vocabulary`.

        Examples:
            >>> tf_plugin.trees.Vocabulary.count(["a", "b", "", "b"]).tokens
            ['b', 'a']
        """
        least = _checks.integer("min_count", min_count, least=1)
        size = _checks.optional_integer("max_size", max_size, least=2)
        if isinstance(strings, str | Forest | Tree):
            raise TypeError(
                "`strings` must be a list of them, such as `forest.tokens`; got "
                f"{type(strings).__name__}"
            )
        counts = collections.Counter(strings)
        counts.pop("", None)
        ranked = sorted(counts, key=lambda token: (-counts[token], token))
        return cls(
            [token for token in ranked if counts[token] >= least][: size and size - 2],
            **layer_arguments,
        )

    @property
    def tokens(self) -> list[str]:
        """The known strings, in the order of their indices, which start at 2."""
        return self._tokens.tolist()

    def __len__(self) -> int:
        return len(self._tokens) + 2

    def encode(self, strings: npt.ArrayLike) -> Array:
        """Looks strings up outside a model, for example in an input pipeline.

        Args:
            strings: A list or array of strings, of any shape.

        Returns:
            A NumPy array of int32 indices, of the same shape.
        """
        with tf.init_scope():
            return self.call(_tensor(strings)).numpy()

    def decode(self, indices: npt.ArrayLike) -> Array:
        """Turns indices back into strings.

        Args:
            indices: A list or array of integers, of any shape.

        Returns:
            A NumPy array of strings, of the same shape, with `"<unknown>"` for index 1.

        Raises:
            ValueError: If an index is negative, or not below `len(vocabulary)`.
        """
        wanted = np.asarray(indices)
        if wanted.size and wanted.dtype.kind not in "iu":
            raise TypeError(f"`indices` must be integers; got {wanted.dtype}")
        if (outside := wanted[(wanted < 0) | (wanted >= len(self))]).size:
            raise ValueError(f"`indices` must be from 0 to {len(self) - 1}; got {outside[0]}")
        strings = np.concatenate([np.array(["", "<unknown>"], object), self._tokens])
        return strings[wanted.astype(np.intp)]

    def __call__(self, strings: Any, **keywords: Any) -> Any:
        keras_support.check_environment(self, strings)
        if not isinstance(strings, keras.KerasTensor):
            strings = tf.convert_to_tensor(strings)  # Keras cannot convert strings itself.
        is_text = strings.dtype == "string"
        if is_text and graphs.tracing_for_xla():
            raise ValueError(
                "XLA cannot take strings. Compile the model with `jit_compile=False`, or look "
                "the tokens up in the input pipeline with `Vocabulary.encode`."
            )
        self._learn_from_inputs(suit_xla=not is_text)
        return super().__call__(strings, **keywords)

    def call(self, strings: tf.Tensor) -> tf.Tensor:
        if strings.dtype.is_integer:
            return tf.saturate_cast(strings, tf.int32)
        if strings.dtype != tf.string:
            raise TypeError(f"Vocabulary takes strings or integers; got {strings.dtype.name}")
        keys, wanted = tf.constant(self._keys), _fingerprints(tf.reshape(strings, [-1]))
        nearest = tf.minimum(tf.searchsorted(keys, wanted), len(self._keys) - 1)
        indices = tf.gather(tf.constant(self._indices, tf.int32), nearest)
        known = tf.equal(tf.gather(keys, nearest), wanted)
        return tf.reshape(tf.where(known, indices, _UNKNOWN), tf.shape(strings))

    def compute_output_spec(self, strings: Any) -> keras.KerasTensor:
        return keras.KerasTensor(strings.shape, "int32")

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "tokens": self.tokens}
