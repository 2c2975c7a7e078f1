"""JSON records that hold a tree beside other keys."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_plugin import trees

NOT = {"label": "Not", "line": 3, "children": [{"label": "Name", "token": "x", "line": 4}]}
PASS = {"label": "Pass", "line": 7}
ESTREE = {"type": "Program", "body": [{"type": "Identifier", "name": "x"}]}
PY150 = [{"type": "Module", "children": [1]}, {"type": "Name", "value": "x"}]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize("layout", [lines, lambda *records: json.dumps(records, indent=1)])
def test_the_keys_of_records_and_of_nodes_become_fields(layout, tmp_path):
    text = layout(
        {"label": 1, "ast": NOT, "file": "a.py", "scores": [0.5, 2], "unused": {"label": "x"}},
        {"ast": PASS, "label": 0, "file": "b.py", "scores": [1, 3]},
    )
    (path := tmp_path / "data.txt").write_text(text)
    keys = {"tree_key": "ast", "fields": ["label", "file", "scores", "line"]}
    streamed = trees.Forest(trees.stream(path, **keys))
    for forest in (trees.parse(text, **keys), trees.read(path, **keys), streamed):
        assert forest.parents.tolist() == [-1, 0, -1]
        assert forest.labels.tolist() == ["Not", "Name", "Pass"]
        assert {name: values.tolist() for name, values in forest.fields.items()} == {
            "label": [1, 1, 0],
            "file": ["a.py", "a.py", "b.py"],
            "scores": [[0.5, 2], [0.5, 2], [1, 3]],
            "line": [3, 4, 7],
        }
    ((_, targets),) = trees.dataset(forest, 2, tree_targets="label")
    np.testing.assert_array_equal(targets, [1, 0])


@pytest.mark.parametrize(("format", "tree"), [(None, ESTREE), ("py150", PY150)])
def test_a_record_holds_any_kind_of_json_tree(format, tree):
    text = json.dumps([{"type": "test", "ast": tree}])
    forest = trees.parse(text, format, tree_key="ast", fields="type")
    assert forest.tokens.tolist() == ["", "x"]
    assert forest.fields["type"].tolist() == ["test", "test"]


@pytest.mark.parametrize("unlabelled", [{}, {"label": None}])
def test_a_record_without_its_label_is_no_target(unlabelled):
    text = lines({"ast": {"label": 7}, **unlabelled}, {"label": 1, "ast": {"label": 8}})
    forest = trees.parse(text, tree_key="ast", fields="label")
    assert not forest.fields["label"][0] > 0
    with pytest.raises(ValueError, match="label"):
        trees.dataset(forest, 2, tree_targets="label")


@pytest.mark.parametrize(
    ("records", "fields", "message"),
    [
        ([{"ast": PASS}, {"tree": PASS}], [], r"2:1: no `tree_key` 'ast' among \['tree'\]"),
        ([{"ast": "(A a)"}], [], "1:1: 'ast' must hold an object"),
        ([{"ast": PY150}], [], 'pass format="py150"'),
        ([{"ast": PASS}], ["label"], "no record has the `fields` 'label'"),
        ([{"ast": PASS, "meta": {}}], ["meta"], "1:1: cannot keep 'meta'"),
        ([{"ast": PASS}, {"ast": PASS, "line": 1}], ["line"], "2:1: .* have in their nodes"),
    ],
)
def test_faults_are_named(records, fields, message):
    with pytest.raises(trees.ParseError, match=message):
        trees.parse(lines(*records), tree_key="ast", fields=fields)


@pytest.mark.parametrize("tree", [NOT, ESTREE, PY150])
@pytest.mark.parametrize("key", ["label", "class"])
def test_records_are_never_taken_for_trees(tree, key):
    with pytest.raises(trees.ParseError, match="pass `tree_key`"):
        trees.parse(lines({key: 1, "ast": tree}))


@pytest.mark.parametrize("format", ["ptb", "conllu"])
def test_other_formats_have_no_records(format):
    with pytest.raises(ValueError, match="no such keys"):
        trees.parse("(A a)", format, tree_key="ast")


@pytest.mark.parametrize(
    ("labels", "message"),
    [([None, 1, "cat"], "3:1: .* numbers in some trees"), ([[1], [1, 2]], r"2:1: .* shape \(2,\)")],
)
def test_the_record_whose_field_differs_is_named(labels, message):
    text = lines(*({"ast": PASS, "label": label} for label in labels))
    with pytest.raises(trees.ParseError, match=message):
        trees.parse(text, tree_key="ast", fields="label")


@pytest.mark.parametrize("label", [1, "1"])
@pytest.mark.parametrize("unlabelled", [{}, {"label": None}, {"label": float("nan")}])
def test_a_record_without_its_label_needs_the_weight_zero(label, unlabelled):
    text = lines({"ast": PASS, **unlabelled}, {"ast": NOT, "label": label})
    forest = trees.parse(text, tree_key="ast", fields="label")
    with pytest.raises(ValueError, match="label"):
        trees.dataset(forest, 2, tree_targets="label")
    ((_, targets, _),) = trees.dataset(forest, 2, tree_targets="label", tree_weights=np.arange(2))
    np.testing.assert_array_equal(targets, [0, 1])


def test_a_record_with_a_type_is_not_taken_for_estree():
    text = lines({"type": "train", "ast": NOT})
    with pytest.raises(trees.ParseError, match="pass `tree_key`"):
        trees.parse(text)
    with pytest.raises(tf.errors.InvalidArgumentError, match="pass `tree_key`"):
        trees.decode(text, "json")


def test_advice_fits_the_fault():
    for tree, ending in [(None, "got null"), ("{}", "its text"), ({"kind": "A"}, "`label_key`")]:
        with pytest.raises(trees.ParseError, match=f"{ending}$"):
            trees.parse(lines({"ast": tree}), tree_key="ast")
    with pytest.raises(TypeError, match="`tree_key` must be a string"):
        trees.parse(lines({"ast": PASS}), tree_key=["data", "ast"])


def test_a_token_with_a_lone_surrogate_reaches_the_model(tmp_path):
    tokens = ["?", "\ud800", "\udc00"]
    text = lines({"ast": {"label": "A", "children": tokens}})
    forest = trees.parse(text, tree_key="ast")
    model = keras.Sequential([keras.Input((), dtype="string"), trees.Vocabulary(tokens)])
    model.save(tmp_path / "model.keras")
    (vocabulary,) = keras.saving.load_model(tmp_path / "model.keras").layers
    (((strings, _),),) = trees.dataset(forest, 1)
    assert vocabulary(strings).numpy().tolist() == [0, 2, 3, 4]
    assert vocabulary.encode(forest.tokens).tolist() == [0, 2, 3, 4]
