"""Trees from strings inside a graph, and models that are served on text."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_plugin
from tests.processes import run_python
from tests.trees.test_treebanks import AROUND, BODIES
from tf_plugin import trees

TEXTS = ["( (S (NN rain) (VB falls)) )", "(NN é)", "(S (A (B b)))"]
PARENTS = [[-1, 0, 0], [-1], [-1, 0, 1]]


def test_values_and_shapes():
    batch = trees.decode(TEXTS, "ptb")
    assert {name: rows.to_list() for name, rows in batch.items()} == {
        "parents": PARENTS,
        "labels": [[b"S", b"NN", b"VB"], [b"NN"], [b"S", b"A", b"B"]],
        "tokens": [[b"", b"rain", b"falls"], ["é".encode()], [b"", b"", b"b"]],
    }
    assert trees.flat_parents(batch["parents"]).numpy().tolist() == [-1, 0, 0, -1, -1, 4, 5]
    assert trees.decode(TEXTS[0])["parents"].numpy().tolist() == PARENTS[0]
    assert trees.decode([[TEXTS]] * 2)["parents"].to_list() == [[PARENTS]] * 2
    assert trees.decode([])["tokens"].to_list() == []
    edges = trees.decode(["(sum left: (a) (b))"], "tree-sitter", edges=True)["edges"]
    assert edges.to_list() == [[b"", b"left", b""]]


def test_in_a_parallel_pipeline():
    lines = tf.data.Dataset.from_tensor_slices(TEXTS * 2000)
    batches = lines.batch(2999).map(trees.decode, num_parallel_calls=2)
    assert [row for batch in batches for row in batch["parents"].to_list()] == PARENTS * 2000
    (one,) = lines.take(3).map(trees.decode).ragged_batch(3)
    assert one["parents"].to_list() == PARENTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(é a)\r\n(é (B b)", "line 2, column 1: this '\\(' is never closed"),
        ("(é é é)", "line 1, column 6: this is a second word"),
        ("(A a) (B b)", "line 1, column 7: a second tree"),
        (" # (A a)", "line 1, column 1: this string holds no tree"),
        (b"(A \xe9)", "line 1, column 4: this is not UTF-8"),
        (b"(A \xed\xa0\x80)", "line 1, column 4: this is not UTF-8"),
        ("(A \0)", "line 1, column 4: this is not UTF-8"),
    ],
)
def test_the_first_broken_string_is_named(text, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"strings\[3\], {message}"):
        trees.decode([*TEXTS, text, *TEXTS * 1000, "("])


def test_it_agrees_with_parse_on_damaged_text():
    rng, outcomes = random.Random(1), set()
    for _ in range(1500):
        format, body = rng.choice([*BODIES.items()])
        text = rng.choice([*AROUND.values()]).format(body)
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice([*'()\\";é\r\n ', "\\)", "\\200"]) + text[at + 1 :]
        try:
            forest = trees.parse(text, format)
            refusal = None if len(forest) == 1 else "tree"
        except trees.ParseError as error:
            refusal = f"line {error.line}, column {error.column}: "
            if "in a comment" in error.cause:
                refusal = "holds no tree"
        outcomes.add(refusal is None)
        if refusal:
            with pytest.raises(tf.errors.InvalidArgumentError, match=refusal):
                trees.decode(text, format)
            continue
        decoded = trees.decode(text, format, edges=True)
        assert decoded.pop("parents").numpy().tolist() == forest.parents.tolist()
        for name, strings in decoded.items():
            assert [each.decode() for each in strings.numpy()] == getattr(forest, name).tolist()
    assert outcomes == {True, False}


def test_any_depth():
    parents = trees.decode("(a " * 300_000 + ")" * 300_000)["parents"]
    np.testing.assert_array_equal(parents, np.arange(-1, 299_999))


def test_where_it_cannot_run_it_says_so():
    with tf_plugin.portable(), pytest.raises(ValueError, match="no portable form"):
        trees.decode(TEXTS)
    with pytest.raises(ValueError, match="XLA cannot take strings"):
        tf.function(lambda: trees.decode(TEXTS), jit_compile=True)()
    with pytest.raises(ValueError, match="'ptb', 'brackets', 'sexp', 'tree-sitter'"):
        trees.decode(TEXTS, "conllu")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"shape \[trees\]"):
        tf_plugin.raw_ops.DecodeTrees(strings=[TEXTS])


@pytest.mark.slow
def test_a_saved_model_takes_text_in_a_new_process(tmp_path):
    forest = trees.parse("\n".join(TEXTS))
    vocabulary = trees.Vocabulary.count(forest.tokens)
    tokens, parents = keras.Input((), dtype="string"), keras.Input((), dtype="int32")
    h = trees.ChildSumTreeLSTM(4)(keras.layers.Embedding(9, 4)(vocabulary(tokens)), parents)
    model = keras.Model([tokens, parents], trees.RootState()(h, parents))

    def serve(texts):
        batch = trees.decode(texts)
        return model([batch["tokens"].flat_values, trees.flat_parents(batch["parents"])])

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", serve, [tf.TensorSpec([None], tf.string)])
    archive.write_out(str(tmp_path / "served"), verbose=False)
    code = (
        "import sys, numpy, tensorflow as tf, tf_plugin.trees;"
        "served = tf.saved_model.load('served'); numpy.save('out', served.serve(sys.argv[1:]))"
    )
    run_python("-c", code, *TEXTS, cwd=tmp_path)
    expected = model.predict(trees.dataset(forest, 2), verbose=0)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, atol=1e-6)
