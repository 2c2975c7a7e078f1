"""Edges and fields, from the readers to the batches, and outputs on their way back."""

import ast
import json
import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_plugin import trees
from tf_plugin.trees import Forest, Tree

FIELDS = {
    "pos": ["N", "V", ""],
    "vector": np.float32([[0.1, 2], [np.nan, 4], [5, 6]]),
    "label": np.uint8([7, 8, 9]),
    "seen": [True, False, True],
}
RICH = Tree([1, -1, 1], ["a", "b", "c"], edges=["left", "", "right"], fields=FIELDS)
BARE = Tree([-1, 0], ["d", "e"])


def assert_fields(actual, expected):
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_array_equal(actual[name], values)


def test_they_follow_their_nodes_but_do_not_count_in_equality():
    forest = Forest() + Forest([BARE]) + Forest([RICH])
    assert forest.edges.tolist() == ["", "", "left", "", "right"]
    assert forest.fields["pos"].tolist() == ["", "", "N", "V", ""]
    assert forest.fields["label"].tolist() == [0, 0, 7, 8, 9]
    assert forest.fields["vector"].dtype == np.float32
    forest.fields["own"] = [0, 1, 2, 3, 4]
    for tree in (forest[1], forest[::-1][0], forest[[1, 1]][1], Forest(forest)[-1]):
        assert tree.edges == RICH.edges
        assert_fields(tree.fields, {**FIELDS, "own": [2, 3, 4]})
    forest[1].fields["label"][0] = 0
    assert forest.fields["label"][2] == 7
    assert Tree(RICH.parents, RICH.labels) == RICH
    assert forest == Forest([BARE, Tree(RICH.parents, RICH.labels)])


def test_fields_are_checked():
    with pytest.raises(ValueError, match="'a' must have 1 rows"):
        Tree([-1], fields={"a": [1, 2]})
    with pytest.raises(TypeError, match="only numbers or only strings"):
        Tree([-1, 0], fields={"a": ["b", 1]})
    with pytest.raises(ValueError, match="'pos' has strings in some trees, and numbers in others"):
        Forest([RICH, Tree([-1], fields={"pos": [1]})])


@pytest.mark.parametrize("value", [BARE, Forest([BARE])])
def test_a_pickle_from_before_edges_opens(value):
    old = pickle.loads(pickle.dumps(value))
    del old.edges, old.fields
    opened = pickle.loads(pickle.dumps(old))
    assert (opened, list(opened.edges), opened.fields) == (value, ["", ""], {})


@pytest.mark.parametrize("module", ["trees._forest", "trees._data._forest"])
def test_a_pickle_opens_under_each_released_module_name(module):
    stored = pickle.dumps([RICH, Forest([RICH])], 0)
    stored = stored.replace(Tree.__module__.encode(), f"tf_plugin.{module}".encode())
    assert pickle.loads(stored) == [RICH, Forest([RICH])]


def test_json_keeps_them():
    back, bare = trees.parse(trees.unparse([RICH, BARE], "json"))
    assert (back.edges, bare.edges) == (["left", "", "right"], ["", ""])
    assert_fields(back.fields, FIELDS)
    assert [v.dtype for v in back.fields.values()] == [v.dtype for v in RICH.fields.values()]


def test_json_keeps_the_order_of_the_words():
    words = Tree([2, 2, -1, 2], tokens=["A", "dog", "barks", "."])
    back = trees.parse(trees.unparse([words, BARE], "json"))
    assert back == Forest([words, BARE])
    assert "# text = A dog barks .\n" in trees.unparse(back[0], "conllu")
    for numbers in ([0, 0], [1], [1.0, 0], 2):
        with pytest.raises(trees.ParseError, match="'node_numbers' must list 0 to 1"):
            trees.parse(json.dumps({"label": "a", "children": ["b"], "node_numbers": numbers}))


@pytest.mark.parametrize("format", ["ptb", "brackets", "sexp", "py150", "tree-sitter"])
def test_what_a_format_has_no_place_for_is_left_out_only_on_request(format, tmp_path):
    tree, path = Tree([-1, 0], ["a", "b"], None, ["", "c"], {"y": [1, 2]}), tmp_path / "out"
    lost = ["fields"] if format == "tree-sitter" else ["edges", "fields"]
    with pytest.raises(ValueError, match=f"no place for the {' and '.join(lost)} of tree 1"):
        trees.write([BARE, tree], path, format)
    assert not path.exists()
    trees.write(tree, path, format, drop=lost)
    (back,) = trees.read(path, format)
    assert (back, back.edges, back.fields) == (tree, ["", "" if "edges" in lost else "c"], {})
    assert (tree.edges, [*tree.fields]) == (["", "c"], ["y"])


def test_any_format_drops_them_on_request():
    (back,) = trees.parse(trees.unparse(RICH, "json", drop="edges"))
    assert (back.edges, [*back.fields]) == ([""] * 3, [*FIELDS])
    with pytest.raises(ValueError, match="`drop` must be"):
        trees.unparse(RICH, drop="labels")


def test_a_format_that_has_them_refuses_what_it_cannot_hold():
    odd = ["\ud800", "(\0 \t"]
    with pytest.raises(ValueError, match="node 0: a root cannot have the edge 'b'"):
        trees.unparse(Tree([-1], ["a"], None, ["b"]), "tree-sitter")
    for extras in {"edges": odd}, {"fields": {"lemma": odd}}:
        with pytest.raises(ValueError, match="lone surrogate"):
            trees.unparse(Tree([-1, 0], **extras), "json")
    with pytest.raises(ValueError, match="node 1: the edge 'a b' is not a field name"):
        trees.unparse(Tree([-1, 0], ["a", "b"], None, ["", "a b"]), "tree-sitter")
    with pytest.raises(ValueError, match="node 0: LEMMA cannot have a tab"):
        trees.unparse(Tree([-1], ["a"], ["b"], fields={"lemma": ["c\td"]}), "conllu")


def test_the_readers_fill_edges():
    text = "(sum left: (number) (comment) right: (call function: (name)))\n"
    assert trees.parse(text).edges.tolist() == ["", "left", "", "right", "function"]
    assert trees.unparse(trees.parse(text), "tree-sitter") == text
    a, b = ({"type": "Identifier", "start": start} for start in (0, 2))
    call = {"type": "Call", "arguments": [b], "callee": a, "optional": True}
    forest = trees.parse(json.dumps(call), fields="optional")
    assert forest.edges.tolist() == ["", "callee", "arguments"]
    assert forest.fields["optional"].tolist() == [True, False, False]
    row = "1\tRain\train\tNOUN\t_\t_\t0\troot\t_\t_\n"
    (tree,) = trees.parse(row, label_key="upos", fields=["lemma", "feats"])
    assert (tree.labels, tree.edges) == (["NOUN"], ["root"])
    assert_fields(tree.fields, {"lemma": ["rain"], "feats": [""]})


def test_json_keys_as_fields():
    leaf = {"label": "b", "role": "r", "score": 0.5, "tags": ["x", "y"]}
    text = json.dumps({"label": "a", "score": 2, "children": [leaf, "word"]})
    (tree,) = trees.parse(text, edge_key="role", fields=["score", "tags"])
    assert tree.edges == ["", "r", ""]
    assert_fields(tree.fields, {"score": [2, 0.5, 0], "tags": [["", ""], ["x", "y"], ["", ""]]})
    with pytest.raises(trees.ParseError, match="no node has the `fields` 'scroe'"):
        trees.parse(text, fields="scroe")
    with pytest.raises(trees.ParseError, match="cannot keep 'children'"):
        trees.parse(text, fields="children")
    with pytest.raises(ValueError, match="no such keys"):
        trees.parse("(A a)", fields="score")


PROGRAMS = [
    *("x[a:]", "x[:a]", "x[::a]", "def f(*a): 0", "def f(**a): 0", "def f(a): 0", "def f(a, /): 0"),
    *("import a", "import a as b", "import a as c", "from a import b", "from .a import b"),
    *("{**a, b: c}", "{b: a, **c}", "def f(*, a=1, b): 0", "def f(*, a, b=1): 0"),
    *("f'{a}'", "f'{a!r}'", "[a for a in b]", "[a async for a in b]", "a: b", "(a): b"),
    *("if a:\n b\n c", "if a:\n b\nelse:\n c", "'a'", "u'a'"),
    *(f"match a:\n case {case}: 0" for case in ("A(b=c)", "A(d=c)", "A(c)", "{}", "{**b}")),
]


def test_different_programs_give_different_trees():
    forest = trees.from_ast(map(ast.parse, PROGRAMS))
    assert len({trees.unparse(tree, "json") for tree in forest}) == len(PROGRAMS)
    (tree,) = trees.from_ast(ast.parse("import a, b as c").body)
    assert (tree.tokens, tree.edges) == (["", "a", "b"], ["", "names", "names"])
    assert_fields(tree.fields, {"position": [0, 0, 1], "attributes": ["", "", "asname='c'"]})


def batch(forest, **options):
    (only,) = trees.dataset(forest, 9, **options)
    return tf.nest.map_structure(lambda tensor: tensor.numpy().tolist(), only)


def test_datasets_serve_them_with_weights():
    forest = Forest([RICH, BARE])
    forest.fields["label"][3:] = 1
    forest.fields["seen"][3:] = True
    x, y, weights = batch(
        forest, inputs=("edges", "seen"), tree_targets="label", tree_weights=[0.5, 2]
    )
    assert x[:2] == ([b"left", b"", b"right", b"", b""], [True, False, True, True, True])
    assert (y, weights) == ([8, 1], [0.5, 2])
    both = {"node_targets": "seen", "tree_targets": "label", "node_weights": "label"}
    assert batch(forest[::-1], **both, padded=True)[2] == {
        "nodes": [[1, 1, 0], [7, 8, 9]],
        "trees": [1, 1],
    }
    with pytest.raises(ValueError, match="`node_weights` needs `node_targets`"):
        batch(forest, node_weights="label")
    with pytest.raises(ValueError, match="`tree_weights` must be finite numbers"):
        batch(forest, tree_targets="label", tree_weights="pos")


def records(*values):
    return trees.parse("\n".join(json.dumps({"label": "a", **x}) for x in values), fields="y")


@pytest.mark.parametrize(
    ("value", "blank"), [(1, np.nan), (0.5, np.nan), (True, np.nan), ([1, 2], np.nan), ("a", "")]
)
def test_null_is_no_number(value, blank):
    expected = np.array([value, np.full(np.shape(value), blank)], object if blank == "" else float)
    null = {"y": None}
    apart, together = (
        records(null, {"y": value})[::-1],
        records({"y": value, "children": [null | {"label": "b"}]}),
    )
    for forest in apart, together, trees.parse(trees.unparse(apart, "json")):
        np.testing.assert_array_equal(forest.fields["y"], expected)


@pytest.mark.parametrize("lacking", [{"y": None}, {}])
def test_a_missing_target_is_refused_unless_it_weighs_nothing(lacking):
    forest = records({"y": 0}, lacking, {"y": 3})
    saved = trees.parse(trees.unparse(forest, "json")), pickle.loads(pickle.dumps(forest))
    for same in forest, forest[:1] + forest[1:], Forest(forest), *saved:
        for unit in ("tree", "node"):
            with pytest.raises(ValueError, match=f"1 of 3 {unit}s have no value"):
                trees.dataset(same, 9, **{f"{unit}_targets": "y"})
    assert batch(forest[[0, 2]], tree_targets="y")[1] == [0, 3]
    assert batch(forest, tree_targets="y", tree_weights=[1, 0, 1])[1] == [0, 0, 3]
    forest.fields["y"][1] = 2
    assert batch(forest, tree_targets="y")[1] == [0, 2, 3]


@pytest.mark.parametrize(("first", "later"), [(1, 1.5), (np.uint8(1), 256), (np.float16(1), 1e6)])
def test_a_stream_does_not_cut_numbers_to_fit(first, later, tmp_path):
    for name, score in (("a", first), ("b", later)):
        trees.write(Tree([-1], fields={"score": [score]}), tmp_path / f"{name}.json")
    with pytest.raises(tf.errors.OpError, match="at the start of the stream"):
        list(trees.dataset(trees.stream(tmp_path / "*"), 1, inputs="score", window_nodes=1))


def test_no_integer_wraps():
    with pytest.raises(ValueError, match="4294967297 does not fit"):
        trees.dataset(trees.parse("(4294967297 a)"), 1, tree_targets="labels")
    for number in (300, 1.5):
        node = {"label": "a", "fields": {"y": number}, "field_types": {"y": "int8"}}
        with pytest.raises(trees.ParseError, match="cannot keep 'y'"):
            trees.parse(json.dumps(node))
    assert trees.Vocabulary(["a"])(np.int64([2**32 + 2])).numpy() == 2**31 - 1
    assert trees.flat_parents(tf.ragged.constant([[-1, 2**32]], tf.int64))[1] == 2**31 - 1


@pytest.mark.parametrize("empty", ["", "# nothing\n"])
def test_a_file_without_trees_fits_any_keys(empty):
    assert trees.parse(empty, label_key="upos", fields="lemma") == Forest()


@pytest.mark.parametrize("padded", [False, True])
def test_split_hands_predictions_back(padded):
    forest = trees.parse("(1 (2 a) (3 b)) (4 c) (5 (6 d))")
    shape = (None,) * padded
    x, parents = keras.Input((*shape, 1)), keras.Input(shape, dtype="int32")
    model = keras.Model([x, parents], {"twice": 2 * x, "parents": parents[..., None] + 0})
    numbers = forest.labels.astype("float32")[:, None]
    outputs = model.predict(trees.dataset(forest, 2, inputs=numbers, padded=padded), verbose=0)
    expected = [[[2], [4], [6]], [[8]], [[10], [12]]]
    assert [part["twice"].tolist() for part in forest.split(outputs)] == expected
    assert [part.tolist() for part, _ in forest.split([outputs["twice"]] * 2)] == expected


def test_split_refuses_what_does_not_fit():
    forest = Forest([RICH, BARE])
    with pytest.raises(ValueError, match=r"5 rows, one a node; got shape \(2, 3\).*padded=True"):
        forest.split(np.eye(2, 3))
    assert [part.tolist() for part in forest.split(np.eye(2, 3), padded=True)] == [
        [1, 0, 0],
        [0, 1],
    ]
    with pytest.raises(ValueError, match="Tree 0 has 3 nodes"):
        forest.split(np.zeros((2, 2, 1)))
    assert Forest().split([]) == []
