"""From trees to a `tf.data` pipeline."""

import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_plugin import _checks
from tf_plugin.trees._batching import _replicas
from tf_plugin.trees._batching._grouping import Grouping, windows
from tf_plugin.trees._batching._layout import Assemble, Field, Layout, check_fits, signature_of
from tf_plugin.trees._data._forest import Array, Forest
from tf_plugin.trees._formats._reading import Stream, is_repeatable, parts_of


class _Epochs(NamedTuple):
    next: Callable[[], Iterator[tuple[Assemble, Array]]]
    signature: Any
    steps: int | None


def _of_forest(forest: Forest, layout: Layout, grouping: Grouping) -> _Epochs:
    if not forest:
        raise ValueError("`trees` is empty")
    (steps, epoch), assemble = grouping.plan(layout.widths(forest.sizes)), layout.assembler(forest)
    return _Epochs(lambda: ((assemble, batch) for batch in epoch()), signature_of(assemble), steps)


def _of_stream(stream: Stream, window_nodes: int, layout: Layout, grouping: Grouping) -> _Epochs:
    for field in itertools.chain(layout.inputs, *layout.targets.values()):
        if not (isinstance(field, str | None) or callable(field)):
            raise TypeError("For a Stream, give fields as names or functions, not as arrays")

    rest = windows(parts_of(stream, grouping.rng), window_nodes)
    first = next(rest, Forest())
    signature = _of_forest(first, layout, grouping).signature
    # A pipe cannot start again, so the first epoch goes on with the pass that gave the signature.
    begun = [] if is_repeatable(stream) else [itertools.chain(iter([first]), rest)]

    def epoch() -> Iterator[tuple[Assemble, Array]]:
        left = Forest()
        later = windows(parts_of(stream, grouping.rng), window_nodes)
        for window in begun.pop() if begun else later:
            forest = left + window
            assemble = layout.assembler(forest)
            *batches, last = grouping.plan(layout.widths(forest.sizes))[1]()
            check_fits(assemble, signature)
            yield from ((assemble, batch) for batch in batches)
            left = forest[last]  # The last batch may not be full, so it joins the next window.
        yield layout.assembler(left), np.arange(len(left))

    return _Epochs(epoch, signature, None)


def _pipeline(epochs: _Epochs, context: tf.distribute.InputContext) -> tf.data.Dataset:
    """Builds one worker's dataset, which yields a share of each batch for each of its replicas."""
    replicas = context.num_replicas_in_sync
    own = np.split(np.arange(replicas), context.num_input_pipelines)[context.input_pipeline_id]

    def generate() -> Iterator[Any]:
        for assemble, batch in epochs.next():
            shares = np.array_split(batch, replicas)
            yield from (assemble(shares[replica]) for replica in own)

    batches = tf.data.Dataset.from_generator(generate, output_signature=epochs.signature)
    if epochs.steps is not None:
        batches = batches.apply(tf.data.experimental.assert_cardinality(epochs.steps * len(own)))
    return batches.prefetch(2 * len(own))


def dataset(
    trees: Forest | Stream,
    batch_size: int | None = None,
    *,
    max_nodes: int | None = None,
    inputs: Field | tuple[Field, ...] = "tokens",
    node_targets: Field | None = None,
    tree_targets: Field | None = None,
    node_weights: Field | None = None,
    tree_weights: Field | None = None,
    padded: bool = False,
    pad_multiple: int = 1,
    shuffle: bool = False,
    seed: int | None = None,
    window_nodes: int = 1_000_000,
    strategy: tf.distribute.Strategy | None = None,
) -> Any:
    """Makes batches of whole trees for `fit`, `evaluate` and `predict`.

    Inputs, targets and weights are given as fields. A field is `"tokens"`, `"labels"`, `"edges"`, a
    name from `forest.fields`, an array with a row for each node (or each tree), or a function that
    makes such an array from a `Forest`. For a tree, a name gives the value of its root. As targets,
    named strings are read as integers.

    Args:
        trees: A `Forest`, or a `Stream` for a corpus larger than memory.
        batch_size: The most trees in a batch. Give this, `max_nodes` or both.
        max_nodes: The most nodes in a batch, padding included. A larger tree gets its own batch.
        inputs: A field, or a tuple of fields, that the model takes before `parents`.
        node_targets: A field with a target for each node.
        tree_targets: A field with a target for each tree.
        node_weights: A field with a sample weight for each of the `node_targets`.
        tree_weights: A field with a sample weight for each of the `tree_targets`.
        padded: Whether a batch has the shape `[trees, nodes]` instead of `[nodes]`.
        pad_multiple: Rounds the padded width up to a multiple of this, so that XLA compiles fewer
            shapes. It needs `padded=True`.
        shuffle: Whether to shuffle the trees anew in each epoch.
        seed: The seed for shuffling. By default it follows `keras.utils.set_random_seed`.
        window_nodes: About how many nodes of a `Stream` are held, and shuffled, at a time.
        strategy: A distribution strategy, whose replicas share the trees of each batch. The
            default is the strategy in scope.

    Returns:
        A `tf.data.Dataset`, or with a strategy a distributed dataset. Its elements are
        `((*inputs, parents), targets)`, or `((*inputs, parents),)` without targets. With both kinds
        of target, `targets` is a dict with the keys `"nodes"` and `"trees"`. Sample weights follow
        in the same structure if you give any, or if node targets are padded. Padding weighs zero.

    Raises:
        ValueError: If there are no trees, if neither `batch_size` nor `max_nodes` is given, if a
            field has the wrong number of rows, if target labels are not whole numbers, or if a
            named target is missing where its weight is not 0.
        TypeError: If a field of a `Stream` is an array.

    Examples:
        >>> forest = tf_plugin.trees.parse("(1 (0 a) (1 gem)) (0 dull)")
        >>> batches = tf_plugin.trees.dataset(forest, batch_size=2, tree_targets="labels")
        >>> (tokens, parents), targets = next(batches.as_numpy_iterator())
        >>> tokens.tolist(), parents.tolist(), targets.tolist()
        ([b'', b'a', b'gem', b'dull'], [-1, 0, 0, -1], [1, 0])
    """
    if not isinstance(trees, Forest | Stream):
        raise TypeError(f"`trees` must be a Forest or a Stream; got {type(trees).__name__}")
    max_trees = _checks.optional_integer("batch_size", batch_size, least=1)
    budget = _checks.optional_integer("max_nodes", max_nodes, least=1)
    if max_trees is None and budget is None:
        raise ValueError("Give `batch_size`, `max_nodes` or both")
    multiple = _checks.integer("pad_multiple", pad_multiple, least=1)
    if not _checks.flag("padded", padded) and multiple > 1:
        raise ValueError("`pad_multiple` needs `padded=True`")
    given = {"node": (node_targets, node_weights), "tree": (tree_targets, tree_weights)}
    targets = {}
    for unit, (own, weights) in given.items():
        if own is not None:
            targets[unit] = own, weights
        elif weights is not None:
            raise ValueError(f"`{unit}_weights` needs `{unit}_targets`")
    fields = inputs if isinstance(inputs, tuple) else (inputs,)
    layout = Layout(fields, targets, multiple if padded else None)
    if strategy is None and tf.distribute.has_strategy():
        strategy = tf.distribute.get_strategy()
    seed = _checks.seed(seed)
    rng = None
    if _checks.flag("shuffle", shuffle):
        rng = np.random.default_rng(random.getrandbits(63) if seed is None else seed % 2**64)
    grouping = Grouping(max_trees, budget, padded, rng)
    if isinstance(trees, Forest):
        epochs = _of_forest(trees, layout, grouping)
    else:
        window = _checks.integer("window_nodes", window_nodes, least=1)
        epochs = _of_stream(trees, window, layout, grouping)

    def of_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
        if context.num_input_pipelines > 1 and shuffle and seed is None:
            raise ValueError("Give a `seed`, so that all workers shuffle alike")
        return _pipeline(epochs, context)

    if strategy is None:
        return _pipeline(epochs, tf.distribute.InputContext())
    dealt = strategy.distribute_datasets_from_function(of_worker)
    _replicas.allow_uneven_replicas(dealt)
    return dealt
