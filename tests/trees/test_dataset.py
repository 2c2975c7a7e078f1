import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_plugin import trees

PAIR = trees.parse("(1 (2 a) (3 b)) (4 c)")
SIZES = np.random.default_rng(0).integers(1, 9, 60)
# Each tree's label is its number.
CHAINS = trees.Forest(trees.Tree(np.arange(-1, n - 1), [str(i)] * n) for i, n in enumerate(SIZES))


def lists(batch):
    return tf.nest.map_structure(lambda tensor: tensor.numpy().tolist(), batch)


def numbers(batches):
    return [labels.numpy().tolist() for _, labels in batches]


def test_flat_batches():
    (batch,) = trees.dataset(PAIR, 2, inputs=("tokens", np.arange(4)), node_targets="labels")
    assert lists(batch) == (([b"", b"a", b"b", b"c"], [0, 1, 2, 3], [-1, 0, 0, -1]), [1, 2, 3, 4])


def test_padded_batches_with_both_targets():
    batches = trees.dataset(
        PAIR, 2, node_targets="labels", tree_targets=np.eye(2), padded=True, pad_multiple=4
    )
    (((tokens, parents), targets, weights),) = map(lists, batches)
    assert tokens == [[b"", b"a", b"b", b""], [b"c", b"", b"", b""]]
    assert parents == [[-1, 0, 0, -2], [-1, -2, -2, -2]]
    assert targets == {"nodes": [[1, 2, 3, 0], [4, 0, 0, 0]], "trees": [[1, 0], [0, 1]]}
    assert weights == {"nodes": [[1, 1, 1, 0], [1, 0, 0, 0]], "trees": [1, 1]}
    assert batches.element_spec[0][1].shape == (None, None)
    assert batches.element_spec[1]["trees"].shape == (None, 2)


@pytest.mark.parametrize(
    ("limits", "padded"),
    [
        ({"batch_size": 7}, False),
        ({"max_nodes": 20}, True),
        ({"max_nodes": 6, "batch_size": 2}, False),
    ],
)
def test_each_epoch_has_every_tree_once_within_the_limits(limits, padded):
    def make():
        return trees.dataset(
            CHAINS, **limits, tree_targets="labels", padded=padded, shuffle=True, seed=1
        )

    batches = make()
    first, second = numbers(batches), numbers(batches)
    assert numbers(make()) == first
    assert {*map(frozenset, first)} != {*map(frozenset, second)}
    for epoch in (first, second):
        assert len(epoch) == len(batches)
        assert sorted(np.concatenate(epoch)) == list(range(60))
        for batch in epoch:
            nodes = len(batch) * SIZES[batch].max() if padded else SIZES[batch].sum()
            assert len(batch) <= limits.get("batch_size", 60)
            assert len(batch) == 1 or nodes <= limits.get("max_nodes", 999)


def test_the_seed_follows_keras():
    orders = []
    for seed in (1, 1, 2):
        keras.utils.set_random_seed(seed)
        orders.append(numbers(trees.dataset(CHAINS, 60, tree_targets="labels", shuffle=True)))
    assert orders[0] == orders[1] != orders[2]


def test_a_stream_is_read_a_window_at_a_time(tmp_path):
    for start in range(0, 60, 10):
        trees.write(CHAINS[start : start + 10], tmp_path / f"{start:02}.mrg")
    seen = []

    def labels(forest):
        seen.append(len(forest))
        return [int(tree.labels[0]) for tree in forest]

    options = {"tree_targets": labels, "window_nodes": 10}
    batches = trees.dataset(trees.stream(tmp_path / "*"), 7, **options)
    assert numbers(batches) == [list(range(i, min(i + 7, 60))) for i in range(0, 60, 7)]
    assert max(seen) <= 17
    shuffled = trees.dataset(trees.stream(tmp_path / "*"), 7, **options, shuffle=True, seed=0)
    first, second = (np.concatenate(numbers(shuffled)).tolist() for _ in range(2))
    assert sorted(first) == sorted(second) == list(range(60))
    assert first != second
    (tmp_path / "50.mrg").write_text("(1 a")
    with pytest.raises(tf.errors.OpError, match=r"50\.mrg:1:1"):
        numbers(batches)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": None}, "`batch_size`, `max_nodes` or both"),
        ({"batch_size": 0}, "at least 1"),
        ({"node_targets": "tokens"}, "whole numbers"),
        ({"tree_targets": [1, 2, 3]}, "2 rows, one a tree"),
        ({"inputs": "words"}, "'labels', 'tokens'"),
        ({"pad_multiple": 8}, "padded=True"),
        ({"trees": trees.Forest()}, "empty"),
    ],
)
def test_bad_arguments_fail_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        trees.dataset(**{"trees": PAIR, "batch_size": 2, **options})


def test_vocabulary():
    awkward = ["a\nb", "[UNK]", "é", " ", "a\0", "a"]
    vocabulary = trees.Vocabulary(awkward)
    assert vocabulary([awkward, ["", "new", *awkward[:4]]]).numpy().tolist() == [
        [2, 3, 4, 5, 6, 7],
        [0, 1, 2, 3, 4, 5],
    ]
    assert vocabulary.decode([2, 0, 1, 6]).tolist() == ["a\nb", "", "<unknown>", "a\0"]
    assert trees.Vocabulary.from_config(vocabulary.get_config()).tokens == awkward
    assert trees.Vocabulary.count(list("cabbcd"), min_count=2).tokens == ["b", "c"]
    assert trees.Vocabulary.count(list("cabbcd"), max_size=3).tokens == ["b"]
    assert trees.Vocabulary([]).encode(["a", ""]).tolist() == [1, 0]
    for wrong in (["a", "a"], [""], [1], "abc"):
        with pytest.raises(ValueError, match="distinct strings"):
            trees.Vocabulary(wrong)


def test_a_list_is_a_field_and_a_seed_may_be_negative():
    (((values, _),),) = trees.dataset(PAIR[:1], 1, inputs=[5, 6, 7], shuffle=True, seed=-1)
    assert values.numpy().tolist() == [5, 6, 7]
