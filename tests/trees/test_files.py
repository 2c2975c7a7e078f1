"""Files as people save them."""

import gzip
import json

import pytest

from tf_plugin import trees
from tf_plugin.trees._formats import _source

TREES = trees.parse("(S (A é) (B (C 漢) (D d))) (E e)")
SAMPLES = {
    "a.mrg": TREES,
    "a.jsonl": TREES,
    "a.sexp": trees.parse('(a "b\\nc" () é) (d)', "sexp"),
    "a.conllu": trees.Forest([trees.Tree([1, -1], ["a", "b"], ["é", "#"])] * 2),
}
SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "utf-32 without a mark": lambda text: text.encode("utf-32-le"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: f"\n \n{text}\n\n".encode(),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
}


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_every_way_of_saving_reads_the_same(name, save, tmp_path):
    trees.write(SAMPLES[name], tmp_path / name)
    for other in (name.upper(), "unnamed"):
        (tmp_path / other).write_bytes(save((tmp_path / name).read_text("utf-8")))
        assert trees.read(tmp_path / other) == SAMPLES[name]


@pytest.mark.parametrize("name", SAMPLES)
def test_trees_may_span_the_pieces_that_are_read(name, tmp_path, monkeypatch):
    path = tmp_path / name
    trees.write([*SAMPLES[name]] * 9, path)
    if name != "a.conllu":
        path.write_text(path.read_text().replace(" ", "\n"))
    format = {"a.mrg": "ptb", "a.jsonl": "json"}.get(name, name[2:])
    monkeypatch.setattr(_source, "PIECE", 7)
    assert list(trees.stream(path, format)) == [*SAMPLES[name]] * 9
    lines = path.read_text().count("\n")
    path.write_text(path.read_text() + " )")
    with pytest.raises(trees.ParseError, match=f"{name}:{lines + 1}:[12]: "):
        trees.read(path, format)


def test_lists_globs_and_gzip(tmp_path):
    trees.write(TREES[1], tmp_path / "b.json.gz")
    trees.write(TREES[0], tmp_path / "a[1].mrg")
    (tmp_path / "empty.json").write_text("\n")
    assert gzip.decompress((tmp_path / "b.json.gz").read_bytes()).startswith(b'{"label"')
    with pytest.warns(UserWarning, match="empty.json"):
        assert trees.read(tmp_path / "*") == TREES
    assert trees.read([tmp_path / "b*", tmp_path / "a[1].mrg"]) == TREES[::-1]
    with pytest.raises(FileNotFoundError, match="nothing"):
        trees.read([tmp_path / "b*", tmp_path / "nothing*"])


def test_other_encodings_are_named_not_guessed(tmp_path):
    (path := tmp_path / "a.mrg").write_bytes("(A a)\n(B é)".encode("latin-1"))
    with pytest.raises(trees.ParseError, match=r"a\.mrg:2:4: this is not utf-8"):
        trees.read(path)
    assert trees.read(path, encoding="latin-1")[1].tokens == ["é"]


@pytest.mark.parametrize("marked", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_byte_order_mark_overrules_the_encoding(marked, tmp_path):
    (path := tmp_path / "a.mrg").write_bytes("(B é)".encode(marked))
    assert trees.read(path, encoding="latin-1").tokens.tolist() == ["é"]


@pytest.mark.parametrize("kept", [5, -12, -4])
def test_damaged_gzip(tmp_path, kept):
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(b"(A a)\n" * 99)[:kept])
    with pytest.raises(trees.ParseError, match="gzip data is damaged"):
        trees.read(path)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    trees.write(TREES, path := tmp_path / "a.mrg")
    with pytest.raises(ValueError, match="cannot hold tree 1: node 0: 'a b' has a space"):
        trees.write([TREES[0], trees.Tree([-1], ["a b"])], path)
    assert trees.read(tmp_path / "*") == TREES
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.filterwarnings("ignore:.*holds no trees")
@pytest.mark.parametrize("count", [0, 1, 2])
def test_a_json_file_is_one_json_value(count, tmp_path):
    trees.write(TREES[:count], tmp_path / "a.json")
    labels = [tree["label"] for tree in json.loads((tmp_path / "a.json").read_text("utf-8"))]
    assert labels == ["S", "E"][:count]
    assert trees.read(tmp_path / "a.json") == TREES[:count]


def test_a_missing_folder_is_reported_with_the_name_that_was_given(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent/a\.mrg'"):
        trees.write(TREES, tmp_path / "absent/a.mrg")
