"""The entries of a batch as `RandomWarp` meets them: dense, ragged or in lists."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tf_plugin._tf import graphs
from tf_plugin.image import _arguments
from tf_plugin.image._arguments import dimensions


def rank_of(value: Any, name: str) -> int:
    if isinstance(value, list | tuple):
        ranks = {rank_of(item, name) for item in value}
        if len(ranks) != 1:
            raise ValueError(f"`{name}` must all have the same rank; got {sorted(ranks)}")
        return 1 + ranks.pop()
    return len(value.shape)


def require_equal(actual: Any, expected: Any, message: str) -> list[tf.Operation]:
    """Compares integers now if they are known, and otherwise returns a check to depend on."""
    actual, expected = (tf.convert_to_tensor(x, tf.int32) for x in (actual, expected))
    known = [tf.get_static_value(x) for x in (actual, expected)]
    if known[0] is not None and known[1] is not None:
        if not np.array_equal(*known):
            raise ValueError(f"{message}: {known[1].tolist()}; got {known[0].tolist()}")
        return []
    return graphs.require_sizes(actual, expected, message)


class Pictures:
    """A batch of images or masks, with or without a channel axis. They may differ in size."""

    def __init__(self, value: Any, name: str, channels_first: bool) -> None:
        self._value, self._name = value, name
        self._flat = rank_of(value, name) == 3
        self._channels_first = channels_first and not self._flat
        self.dtype = (value[0] if isinstance(value, list | tuple) else value).dtype
        self.uniform = isinstance(value, tf.Tensor)
        self._checks: list[tf.Operation] = []
        first = int(self._channels_first)
        if self.uniform:
            count, *shape = dimensions(value)
            self.count, self.size = count, tf.convert_to_tensor(shape[first : first + 2], tf.int32)
            row = tf.expand_dims(self.size, 0)
            self.sizes = row if value.shape[0] == 1 else tf.tile(row, [count, 1])
            return
        if isinstance(value, tf.RaggedTensor):
            self._shapes, self._bounds = self._measure_ragged()
        else:
            self._shapes = tf.stack([tf.shape(picture) for picture in value])
        self.count, self.sizes = dimensions(self._shapes)[0], self._shapes[:, first : first + 2]
        if not self._flat:
            channels = self._shapes[:, 0 if first else 2]
            message = f"`{name}` must all have the first one's number of channels"
            self._checks += require_equal(channels, tf.tile(channels[:1], [self.count]), message)

    def _measure_ragged(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Each picture's shape, and where it starts among the flat values."""
        bounds = tf.range(self._value.nrows() + 1)
        sides = []
        for splits in self._value.nested_row_splits:
            rows, bounds = bounds[1:] - bounds[:-1], tf.gather(splits, bounds)
            sides.append((bounds[1:] - bounds[:-1]) // tf.maximum(rows, 1))
            uneven = tf.math.count_nonzero(tf.repeat(sides[-1], rows) - (splits[1:] - splits[:-1]))
            self._checks += require_equal(
                tf.cast(uneven, tf.int32), 0, f"`{self._name}` must be rectangles, with uneven rows"
            )
        inner = dimensions(self._value.flat_values)[1:]
        sides += [tf.zeros_like(sides[0]) + tf.cast(side, sides[0].dtype) for side in inner]
        return tf.cast(tf.stack(sides, axis=1), tf.int32), bounds

    def must_match(self, images: "Pictures") -> None:
        message = f"`{self._name}` must have the count, height and width of the images"
        both_uniform = self.uniform and images.uniform
        own, theirs = (
            tf.concat([[x.count], x.size], 0) if both_uniform else x.sizes for x in (self, images)
        )
        self._checks += require_equal(own, theirs, message)

    def warped(
        self,
        warp: Callable[..., tf.Tensor],
        draws: Mapping[str, tf.Tensor | None],
        size: Any,
        dtype: tf.DType | None = None,
    ) -> tf.Tensor:
        """One dense batch of that `size`, and of that `dtype` if `warp` changes it.

        `warp` takes a batch with its channels last, and that batch's rows of `draws` by name.
        """

        def run(batch: tf.Tensor, draws: Mapping[str, tf.Tensor | None]) -> tf.Tensor:
            if self._flat:
                return tf.squeeze(warp(tf.expand_dims(batch, 3), **draws), 3)
            if self._channels_first:
                warped = warp(tf.transpose(batch, [0, 2, 3, 1]), **draws)
                return tf.transpose(warped, [0, 3, 1, 2])
            return warp(batch, **draws)

        def run_one(picture: tf.Tensor, i: Any) -> tf.Tensor:
            own = {name: None if x is None else tf.gather(x, [i]) for name, x in draws.items()}
            return tf.squeeze(run(tf.expand_dims(picture, 0), own), 0)

        def run_ragged(i: tf.Tensor) -> tf.Tensor:
            values = self._value.flat_values[self._bounds[i] : self._bounds[i + 1]]
            picture = tf.reshape(values, self._shapes[i])
            return run_one(tf.ensure_shape(picture, self._value.shape[1:]), i)

        with tf.control_dependencies(self._checks):
            if self.uniform:
                return run(self._value, draws)
            if not isinstance(self._value, tf.RaggedTensor):
                return tf.stack([run_one(picture, i) for i, picture in enumerate(self._value)])
            shape = self._value.shape.as_list()[1:]
            first = int(self._channels_first)
            shape[first : first + 2] = size
            spec = tf.TensorSpec(shape, dtype or self.dtype)
            return tf.map_fn(run_ragged, tf.range(self.count), fn_output_signature=spec)


class Items:
    """Each image's boxes or keypoints, padded or ragged.

    `values` is `[groups, count, entries]`. A group is an image, or one item of a ragged batch.
    The keypoints of all of an image's instances count as one list.
    """

    def __init__(self, value: Any, name: str, entries: int | None, images: Pictures) -> None:
        self.name, self._entry = name, value
        self._ragged = isinstance(value, tf.RaggedTensor)
        last = value.shape[-1]
        if last is not None and (last < 2 if entries is None else last != entries):
            raise ValueError(
                f"`{name}` must have {entries or '2 or more'} numbers each; got shape {value.shape}"
            )
        if value.shape.rank == 4 and self._ragged:
            value = value.merge_dims(1, 2)
        elif value.shape.rank == 4:
            count, instances, points, width = dimensions(value)
            value = tf.reshape(value, [count, instances * points, width])
        self._value = value
        count = tf.cast(value.nrows(), tf.int32) if self._ragged else dimensions(value)[0]
        checks = require_equal(count, images.count, f"`{name}` must have a row for each image")
        if self._ragged:
            value = value.values
            if isinstance(value, tf.RaggedTensor):
                lengths = tf.cast(value.row_lengths(), tf.int32)
                width = entries or tf.maximum(tf.reduce_max(lengths), 2)
                message = f"`{name}` must have {entries or 'equally many'} numbers each"
                checks += require_equal(lengths, tf.zeros_like(lengths) + width, message)
                value = tf.reshape(graphs.after(checks, value.flat_values), [-1, width])
            value = tf.expand_dims(value, 1)
        value = _arguments.as_floating(graphs.after(checks, value), name)
        expected = f"[batch, count, {entries}]"
        self.values = _arguments.with_shape(value, name, [None, None, entries], expected)
        self._checks = checks

    def for_each_group(self, for_each_image: tf.Tensor) -> tf.Tensor:
        rows = graphs.after(self._checks, for_each_image)
        return tf.gather(rows, self._value.value_rowids()) if self._ragged else rows

    def by_image(self, move: Callable[[tf.Tensor], tf.Tensor], points: tf.Tensor) -> tf.Tensor:
        """Has `[groups, count, 2]` points moved by a function that wants a row for each image."""
        if not self._ragged:
            return move(points)
        rows = self._value.with_values(points)
        padded = rows.to_tensor()
        images, most, count, _ = shape = dimensions(padded)
        moved = tf.reshape(move(tf.reshape(padded, [images, most * count, 2])), shape)
        return tf.boolean_mask(moved, tf.sequence_mask(rows.row_lengths(), most))

    def points_of_an_instance(self) -> tuple[Any, list[tf.Operation]]:
        """How many keypoints each instance has, unless it has none, and the checks of that."""
        if not self._ragged:
            return dimensions(self._entry)[-2], []
        lengths = self._entry.row_lengths(self._entry.shape.rank - 2)
        lengths = tf.cast(getattr(lengths, "flat_values", lengths), tf.int32)
        most = tf.maximum(tf.reduce_max(lengths), 0)
        message = f"`{self.name}` must have equally many points for each instance"
        return most, require_equal(lengths, tf.sign(lengths) * most, message)

    def one_for_each(self, labels: Any, name: str) -> tf.Tensor:
        """`labels` as `[groups, count]`."""
        if not (labels.dtype.is_floating or labels.dtype.is_integer) or labels.dtype.is_unsigned:
            raise TypeError(f"`{name}` must be able to hold -1; got {labels.dtype.name}")
        if isinstance(labels, tf.RaggedTensor) != self._ragged:
            raise ValueError(f"`{name}` and `{self.name}` must both be ragged, or neither")
        message = f"`{name}` must have one label for each box"
        if self._ragged:
            own, theirs = (tf.cast(x.row_lengths(), tf.int32) for x in (labels, self._value))
            checks, labels = require_equal(own, theirs, message), labels.flat_values
        else:
            checks = require_equal(dimensions(labels)[:2], dimensions(self._value)[:2], message)
        return tf.reshape(graphs.after(checks, labels), dimensions(self.values)[:2])


def laid_out_as(entry: Any, values: tf.Tensor) -> Any:
    """Gives `values`, which are in groups as in `Items`, the layout that `entry` came in."""
    if isinstance(entry, tf.RaggedTensor):
        return entry.with_flat_values(tf.reshape(values, dimensions(entry.flat_values)))
    same = values.shape.rank == entry.shape.rank
    return values if same else tf.reshape(values, dimensions(entry))


def without_batch_axis(value: Any) -> Any:
    return value.values if isinstance(value, tf.RaggedTensor) else tf.squeeze(value, 0)
