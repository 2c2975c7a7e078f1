"""What each format means, and that it is written back."""

import ast
import json
import random

import numpy as np
import pytest

from tests.trees import reference
from tf_plugin import trees
from tf_plugin.trees import Forest, Tree

DOG = Tree([-1, 0, 0], ["NP", "DT", "NN"], ["", "the", "dog"])
FORMATS = "ptb", "brackets", "sexp", "tree-sitter", "json", "py150", "conllu"


def one(text, *arguments, **options):
    (tree,) = trees.parse(text, *arguments, **options)
    return tree


def row(*columns):
    number, form, head, relation = columns
    return f"{number}\t{form}\t{form.lower()}\tX\t_\t_\t{head}\t{relation}\t_\t_\n"


def test_sst():
    tree = one("(2 (2 8\u00a01\\/2) (2 (2 ;) (2 \\n)))")
    assert tree.tokens == ["", "8\u00a01\\/2", "", ";", "\\n"]
    assert tree.parents.tolist() == [-1, 0, 0, 2, 2]


def test_an_outer_bracket_is_a_node_only_around_several_trees():
    assert trees.parse("\n( (NP (DT the)\n\t(NN dog)) )\n((NP(DT the)(NN dog)))") == Forest(
        [DOG] * 2
    )
    assert one("( (A a) (B b) )", "ptb").labels == ["", "A", "B"]


def test_s_expressions():
    text = r'("q 1"(Add()"a (b) \"c\"\n\195\169\x41\z' + '\\\n  !")((k v))) ; a comment ('
    text += "\nword #| a #| nested |# ) |#"
    first, second = trees.parse(text)
    assert first.parents.tolist() == [-1, 0, 1, 1, 0, 4, 5]
    assert first.labels == ["q 1", "Add", "", "", "", "k", ""]
    assert first.tokens == ["", "", "", 'a (b) "c"\néA\\z!', "", "", "v"]
    assert second == Tree([-1], tokens=["word"])


def test_tree_sitter():
    tree = one(
        "(program [0, 0] - [1, 0]\n  name: (identifier [0, 4] - [0, 5])\n"
        """  (MISSING ")" [0, 5] - [0, 5]) (ERROR (UNEXPECTED '(')))\n"""
        "a b.js\tParse:    0.14 ms\t   273 bytes/ms\t(ERROR [1, 0] - [2, 9])\n"
    )
    assert tree.labels == ["program", "identifier", "MISSING", "ERROR", "UNEXPECTED"]
    assert tree.tokens == ["", "", ")", "", "("]
    assert one("(sum left: (number) right: (number))").labels == ["sum", "number", "number"]


def test_estree():
    name = {"name": "a", "type": "Identifier", "range": [1, 2], "loc": {"type": "Position"}}
    pattern = {
        "type": "Literal",
        "value": {},
        "raw": "/x/",
        "regex": {"flags": ""},
        "range": [4, 7],
    }
    program = {
        "body": [{"elements": [pattern, None, name], "type": "ArrayExpression"}],
        "type": "Program",
        "tokens": [{"type": "Punctuator"}],
        "comments": [{"type": "Line"}],
    }
    labels = ["Program", "ArrayExpression", "Identifier", "Literal"]
    assert one(json.dumps(program, indent=1)) == Tree([-1, 0, 1, 1], labels, ["", "", "a", "/x/"])


@pytest.mark.parametrize(
    ("node", "token"),
    [
        ({"type": "RegExpLiteral", "pattern": "x|y", "flags": "i"}, "/x|y/i"),
        ({"type": "Literal", "value": {}, "regex": {"pattern": "x", "flags": ""}}, "/x/"),
        ({"type": "Literal", "value": None, "bigint": "12"}, "12"),
        ({"type": "Literal", "value": None}, "null"),
    ],
)
def test_estree_literals_without_raw_text(node, token):
    assert one(json.dumps(node)).tokens == [token]


def test_what_is_estree():
    assert one('{"type": "leaf", "label": "NN", "token": "a"}') == Tree([-1], ["NN"], ["a"])
    assert one('{"type": "leaf", "token": "a"}') == Tree([-1], [""], ["a"])
    assert one('{"type": "Break", "label": null}').labels == ["Break"]
    loop = '{"type": "For", "label": {"type": "Name"}, "range": {"type": "Call"}}'
    assert one(loop).labels == ["For", "Name", "Call"]


def test_json_with_keys_of_the_users_own():
    leaves = [{"tag": "DT", "word": "the"}, {"word": "dog", "tag": "NN", "kids": []}]
    text = json.dumps({"kids": leaves, "tag": "NP", "note": {"id": [1]}})
    for several in (f"{text}\n\n{text}", f"[{text}, {text}]"):
        forest = trees.parse(several, label_key="tag", children_key="kids", token_key="word")
        assert forest == Forest([DOG] * 2)
    assert one('{"label": 3, "children": ["a", 1.50, true]}').tokens == ["", "a", "1.50", "true"]


def test_py150_keeps_the_order_of_children():
    nodes = [{"type": "NP", "children": [2, 1]}, {"type": "NN", "value": "dog"}]
    assert one(json.dumps([*nodes, {"type": "DT", "value": "the"}, 0])) == DOG


def test_conllu():
    rows = [("1-2", "It's", "_", "_"), (1, "It", 3, "nsubj"), (2, "'s", 3, "cop")]
    rows += [("2.1", "x", "_", "_"), (3, "#", 0, "root")]
    text = "# text = It's #\n" + "".join(row(*columns) for columns in rows)
    assert one(text) == Tree([2, 2, -1], ["nsubj", "cop", "root"], ["It", "'s", "#"])
    assert one(text, label_key="upos", token_key="lemma") == Tree(
        [2, 2, -1], ["X"] * 3, ["it", "'s", "#"]
    )


def test_python_syntax_trees():
    module = ast.parse("def f(a):\n    return a.b + 'c'")
    (tree,) = trees.from_ast(module)
    assert sorted(tree.labels) == sorted(type(node).__name__ for node in ast.walk(module))
    assert [token for token in tree.tokens if token] == ["f", "a", "b", "a", "'c'"]
    deep = ast.Constant(1)
    for _ in range(5000):
        deep = ast.UnaryOp(ast.USub(), deep)
    assert trees.from_ast([deep]).num_nodes == 10_001


@pytest.mark.parametrize(
    ("text", "format", "place", "cause"),
    [
        ("(A (B x)", None, (1, 1), "never closed"),
        ("(A x)\n(é (B x)))", None, (2, 10), "closes nothing"),
        ("(A x y)", "ptb", (1, 6), "second word"),
        ("(A x (B y))", "ptb", (1, 6), "bracket follows a word"),
        ("(A (B y) x)", "ptb", (1, 10), "word follows a bracket"),
        ("(A x) y", "ptb", (1, 7), "outside any bracket"),
        ("(A ())", "ptb", (1, 4), "empty"),
        ('(a "b)', "sexp", (1, 4), "quote is never closed"),
        ('(a "\\255")', "sexp", (1, 4), "not UTF-8"),
        ("(a #;b)", "sexp", (1, 4), "not supported"),
        ("(a [0, 0] - [1)", "tree-sitter", (1, 4), "expected a range"),
        ("(a b)", "tree-sitter", (1, 4), "expected a node"),
        ("(a)\noops", "tree-sitter", (2, 1), "not a timing line"),
        ("just words", None, (1, 1), "Pass `format`"),
        ('(name "dog")', None, (1, 1), "Pass `format`"),
        ("(a \ud800)", None, (1, 4), "not plain text"),
        ('{"label": 1}\n{"label": oops}', None, (2, 11), "not valid JSON"),
        ('{"label": 1, "children": [', None, (1, 27), "not valid JSON"),
        ('{"label": 1, "label": 2}', None, (1, 14), "twice"),
        ('{"label": 1, "kids": [{"label": 2}]}', None, (1, 22), "'kids' holds nodes"),
        ('{"label": 1, "children": [\n {"tag": 2}]}', None, (2, 2), "no key 'label'"),
        ('{"label": 1, "children": [null]}', None, (1, 26), "null"),
        ('[{"label": 1}, 2]', None, (1, 16), "must be an object"),
        ('[{"type": "a", "children": [1]}]', None, (1, 28), "not the index"),
        ('[{"type": "a", "children": [0]}]', None, (1, 28), "cycle"),
        ('[{"type": "a"}, {"type": "b"}]', "py150", (1, 1), "node 1 is not below"),
        ("1\ta\t0\n", None, (1, 1), "10 columns"),
        (row(1, "a", 0, "x") + row(3, "b", 1, "x"), None, (2, 1), "expected word 2"),
        (row(1, "a", 5, "x"), None, (1, 13), "HEAD must be"),
        (row(1, "a", "one", "x"), None, (1, 13), "head"),
        (row(1, "a  ", 0, "x"), None, (1, 4), "padded with spaces"),
        ("\n" + row(1, "a", 2, "x") + row(2, "b", 1, "x"), None, (2, 1), "cycle"),
    ],
)
def test_errors_give_line_column_and_cause(text, format, place, cause):
    with pytest.raises(trees.ParseError, match=cause) as caught:
        trees.parse(text, format)
    assert (caught.value.line, caught.value.column) == place


def test_a_key_that_no_node_has_is_an_error():
    with pytest.raises(trees.ParseError, match="no node has the `token_key` 'wrod'"):
        trees.parse('{"label": 1, "word": "a"}', token_key="wrod")


@pytest.fixture(scope="module")
def awkward_trees():
    rng = random.Random(0)
    words = ["", "", "", "MISSING", "é\u00a0", "a b", "#|", *"a\"\\(;\n_'"]
    shapes = rng.choices([[-1], [-1, 0], [-1, 0, 0], [-1, 0, 1]], [2, 2, 1, 1], k=1500)
    return [Tree(x, rng.choices(words, k=len(x)), rng.choices(words, k=len(x))) for x in shapes]


@pytest.mark.parametrize("format", FORMATS)
def test_what_is_written_reads_back_or_is_refused(format, awkward_trees):
    written = 0
    for tree in awkward_trees:
        try:
            text = trees.unparse([tree, tree], format)
        except ValueError:
            assert format not in ("json", "py150")
            continue
        written += 1
        assert trees.parse(text, format) == Forest([tree, tree]), text
    assert written > 25


@pytest.mark.parametrize("format", FORMATS)
def test_nothing_recurses_on_depth(format):
    size = 100_000 if format == "ptb" else 5000
    chain = Tree(np.arange(-1, size - 1), ["a"] * size, ["w" * (format == "conllu")] * size)
    assert one(trees.unparse(chain, format), format) == chain


def test_printing():
    tree = Tree([3, 3, 0, -1], ["A", "", "C", "D"], ["", "", "x y", ""])
    assert str(tree) == "D\n├─ A\n│  └─ C 'x y'\n└─ ·"
    lines = str(Tree(np.arange(-1, 4999))).splitlines()
    assert len(lines) == 5000
    assert lines[-1].startswith("[depth 4999]")
    assert max(map(len, lines)) < 150


def test_a_forest_is_a_sequence():
    rng = np.random.default_rng(0)
    listed = [Tree(reference.random_forest(rng, [n]), map(str, range(n))) for n in (3, 1, 5)]
    forest = Forest(listed)
    assert (len(forest), forest.num_nodes, forest[-1], list(forest)) == (3, 9, listed[2], listed)
    assert forest[::-1] == forest[[2, 1, 0]] == Forest(listed[::-1]) != forest
    assert forest[forest.sizes > 1] == forest[:1] + forest[2:]
    assert forest[[]] == Forest()
    np.testing.assert_array_equal(Forest([DOG, DOG]).parents, [-1, 0, 0, -1, 3, 3])
    with pytest.raises(IndexError):
        forest[3]


@pytest.mark.parametrize("parents", [[], [0], [-1, -1], [-1, 2], [-1, -2], [-1.0], [[-1]]])
def test_a_tree_checks_its_parents(parents):
    with pytest.raises(ValueError, match=r"parent|root"):
        Tree(parents)
