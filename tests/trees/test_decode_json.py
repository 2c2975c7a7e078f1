"""`decode` reads JSON as `parse` does."""

import ast
import decimal
import inspect
import json
import random

import numpy as np
import pytest
import tensorflow as tf

from tests.processes import ROOT
from tf_plugin import trees

SEEDS = ROOT / "tests/fuzz/seeds/json"
KEYS = "label children token edge type name value raw range start regex pattern flags loc body"
SCALARS = ["a", "", "é\n\0😀", "Literal", "TemplateElement", 0, 1, 2, -3, 0.5, 1e-9, True, None]


def decoded(text, format="json", **keys):
    batch = trees.decode(text, format, edges=True, **keys)
    parents = batch.pop("parents").numpy().tolist()
    return parents, *([each.decode() for each in strings.numpy()] for strings in batch.values())


def agrees(text, format="json", **keys):
    """Asserts that both read the same tree or both refuse. Returns the number of nodes."""
    try:
        (tree,) = trees.parse(text, format, **keys)
    except ValueError as error:
        if "no node has the" in str(error) and "`children_key`" not in str(error):
            return 0  # One string need not use every key that is named.
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"strings\[0\], line "):
            decoded(text, format, **keys)
        return 0
    expected = tree.parents.tolist(), tree.labels, tree.tokens, tree.edges
    assert decoded(text, format, **keys) == expected, text
    return len(tree)


def test_each_kind_of_json():
    assert decoded((SEEDS / "record").read_bytes(), tree_key="ast") == (
        [1, -1, 1],
        ["-1.5E-7", "S", ""],
        ["é😀\n", "", "-Infinity"],
        ["left", "", ""],
    )
    assert decoded((SEEDS / "estree").read_bytes()) == (
        [-1, 0, 0, 0],
        ["Program", "Literal", "TemplateElement", "Literal"],
        ["false", "null", "é", "/a/g"],
        ["", "body", "body", "body"],
    )
    assert decoded((SEEDS / "py150").read_bytes(), "py150")[:3] == (
        [-1, 0, 0],
        ["Module", "Pass", "Num"],
        ["", "", "0.10"],
    )
    text = '{"type": "A", "z": {"type": "Z"}, "b": {"type": "B"}}'
    assert decoded(text)[1] == ["A", "Z", "B"]
    keys = {"label_key": "l", "children_key": "c", "token_key": "t", "edge_key": "e"}
    text = '{"c": [{"t": "x", "e": 2}], "l": "A"}'
    assert decoded(text, **keys) == ([-1, 0], ["A", ""], ["", "x"], ["", "2"])
    assert decoded('{"l": "A"}', **keys) == ([-1], ["A"], [""], [""])


@pytest.mark.parametrize("format", ["json", "py150"])
def test_python_programs_come_back_from_records(format):
    forest = trees.from_ast(ast.parse(inspect.getsource(json.decoder)).body)
    drop = ["edges", "fields"] if format == "py150" else []
    texts = [f'{{"label": 1, "ast": {trees.unparse(x, format, drop=drop)}}}' for x in forest]
    batch = trees.decode(texts, format, tree_key="ast", edges=format == "json")
    np.testing.assert_array_equal(trees.flat_parents(batch.pop("parents")), forest.parents)
    for name, rows in batch.items():
        assert [x.decode() for x in rows.flat_values.numpy()] == getattr(forest, name).tolist()


def test_numbers_are_spelled_as_in_python():
    numbers = [
        sign + digits + exponent
        for sign in ("", "-")
        for digits in ("0.0", "1.50", "120.0", "0.000001", "0.00000010", "1" * 30 + ".5")
        for exponent in ("", "e0", "E+1", "e2", "e-05", "e-7", "e200", "e-999")
    ] + ["1e3", "10e-1", "0e5", "1" * 30]
    text = f'{{"children": [-0, NaN, Infinity, {", ".join(numbers)}]}}'
    assert decoded(text)[2][1:] == [
        "0",
        "NaN",
        "Infinity",
        *map(str, map(decimal.Decimal, numbers)),
    ]
    assert agrees(text)


def random_value(rng, depth, key):
    """Mostly a node that has `key`, with members of any kind."""
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(SCALARS)
    node = {name: rng.choice(SCALARS) for name in rng.sample(KEYS.split(), rng.randrange(4))}
    if rng.random() < 0.95:
        node[key] = rng.choice(SCALARS[:5])
    if rng.random() < 0.7:
        node["start"] = rng.randrange(3)
    for name in ["children"] if key == "label" else rng.sample(KEYS.split()[5:], 2):
        values = [random_value(rng, depth - 1, key) for _ in range(rng.randrange(3))]
        name = name if rng.random() < 0.95 else rng.choice(KEYS.split())
        node[name] = values[0] if len(values) == 1 and key == "type" else values
    return dict(rng.sample([*node.items()], len(node)))


def test_it_agrees_with_parse_on_random_values():
    rng, sizes = random.Random(0), []
    for _ in range(1000):
        value = random_value(rng, 3, rng.choice(["label", "type"]))
        keys = rng.choice(
            [{}, {}, {"tree_key": "ast"}, {"edge_key": "start"}, {"token_key": "raw"}]
        )
        value = {"label": 1, "ast": value} if "tree_key" in keys else value
        sizes.append(agrees(json.dumps(value, ensure_ascii=rng.random() < 0.5), **keys))
    assert sizes.count(0) > 100
    assert sum(size > 2 for size in sizes) > 100


@pytest.mark.parametrize(
    ("name", "format", "keys"),
    [("record", "json", {"tree_key": "ast"}), ("estree", "json", {}), ("py150", "py150", {})],
)
def test_it_agrees_with_parse_on_damaged_text(name, format, keys):
    rng, whole = (
        random.Random(0),
        json.dumps(json.loads((SEEDS / name).read_bytes().replace(b"\\ud83d\\ude00", b""))),
    )
    outcomes = set()
    for _ in range(400):
        at, new = rng.randrange(len(whole)), rng.choice([*"{}[],:\"'\\012-.eé \r\n", ""])
        outcomes.add(agrees(whole[:at] + new + whole[at + rng.randrange(2) :], format, **keys) > 0)
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ", "line 1, column 1: this string holds no tree"),
        ('{"é": 12.5,\r\n "é\\u00e9": [1 , ]}', "line 2, column 18: .* expected a value"),
        ('{"label": "a"', "line 1, column 14: .* expected ',' or '}'"),
        ('{"label": "a"} {"label": "b"}', "line 1, column 16: a second value"),
        ('[{"label": "a"}, {"label": "b"}]', "line 1, column 18: a second tree"),
        ('{"label": "a", "label": "b"}', "line 1, column 25: the key 'label' appears twice"),
        ('{"label": 1e999}', "line 1, column 11: .* range of float64"),
        ('{"label": "\\ud800"}', "line 1, column 11: .* valid escapes"),
        (b'{"label": "\xe9"}', "line 1, column 12: this is not UTF-8"),
        ('{"label": 1, "ast": {"type": "A"}}', "line 1, column 21: .* pass `tree_key`"),
    ],
)
def test_the_broken_string_is_named(text, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"strings\[1\], {message}"):
        trees.decode(['\ufeff{"label": "a"}', text], "json")


@pytest.mark.parametrize("opening", ['{"label": "a", "children": [', '{"type": "a", "body": ['])
def test_any_depth(opening):
    parents = trees.decode(opening * 300_000 + "]}" * 300_000, "json")["parents"]
    np.testing.assert_array_equal(parents, np.arange(-1, 299_999))


def test_keys_must_suit_the_format():
    with pytest.raises(ValueError, match="'ptb' has no `tree_key`"):
        trees.decode("(A a)", tree_key="ast")
    with pytest.raises(ValueError, match="'py150' has no `label_key`"):
        trees.decode("[]", "py150", label_key="kind")
    with pytest.raises(TypeError, match="`tree_key` must be a string"):
        trees.decode("{}", "json", tree_key=0)


@pytest.mark.parametrize(
    "escapes",
    [r"a\ud800b", r"\uDC80", r"\ud800\u0041", r"\ud800\ud800", r"\uD800 \udc00", r"\\ud800\udc00"],
)
def test_a_lone_surrogate_never_becomes_another_character(escapes):
    text = f'{{"{escapes}": NaN, "label": "\\ud83d\\ude00\\\\ud800 ", "token": "{escapes}"}}'
    (tree,), expected = trees.parse(text), json.loads(text)
    assert (tree.labels, tree.tokens) == ([expected["label"]], [expected["token"]])
    with pytest.raises(tf.errors.InvalidArgumentError, match="valid escapes"):
        trees.decode(text, "json")
    assert agrees(text.replace(f'"{escapes}"', '"a"'))


@pytest.mark.parametrize(
    ("value", "message"),
    [(r'"\ud800\x"', "not valid JSON"), ("9" * 5000, "digits")],
    ids=["escape", "integer"],
)
def test_parse_points_at_a_value_that_python_refuses(value, message):
    with pytest.raises(trees.ParseError, match=f"1:30: .*{message}"):
        trees.parse(f'{{"label": "\\ud800", "token": {value}}}')
