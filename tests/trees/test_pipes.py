"""Input that can be read only once."""

import contextlib
import gzip
import io
import lzma
import os
import threading
import tracemalloc

import pytest
import tensorflow as tf

from tests.trees.models import FOREST, classifier
from tf_plugin import trees
from tf_plugin.trees._formats import _reading, _source

ROW = "1\t{}\t_\t_\t_\t_\t0\tA\t_\t_\n\n"
# A tree with a given token, a broken one, and the line and column of its fault.
FORMATS = {
    "ptb": ("(A\n {})\n", "(A a) (B\n b c)\n", (2, 4)),
    "json": ('{{"label": "A",\n "token": "{}"}}\n', '{"label": 1, "children":\n  [null]}', (2, 3)),
    "invalid json": ('{{"label": "A", "token": "{}"}}\n', '{"label":\n oops}', (2, 2)),
    "conllu": (ROW, ROW.replace("0", "7").format("a"), (1, 13)),
}
WORDS = [f"é{number}" for number in range(300)]


def text_of(format):
    return "".join(map(FORMATS[format][0].format, WORDS))


class Trickle(io.RawIOBase):
    """Gives a byte at a time, as a pipe may, and cannot seek."""

    def __init__(self, data):
        self._data = io.BytesIO(data)

    def readinto(self, buffer):
        return self._data.readinto(memoryview(buffer)[:1])


def open_xz(data):
    return lzma.open(io.BytesIO(data))


@pytest.fixture
def piped(tmp_path):
    """Gives the path of a FIFO, or of a descriptor as a shell does, that a thread feeds."""
    with contextlib.ExitStack() as stack:

        def make(data, named=False):
            if named:
                os.mkfifo(path := tmp_path / "fifo")
                sink = path
            else:
                source, sink = os.pipe()
                stack.callback(os.close, source)
                path = f"/dev/fd/{source}"

            def feed():
                with contextlib.suppress(BrokenPipeError), open(sink, "wb") as file:
                    file.write(data)

            threading.Thread(target=feed, daemon=True).start()
            return path

        yield make


WAYS = {
    "pipe": lambda piped, text: piped(text.encode()),
    "fifo": lambda piped, text: piped(text.encode(), named=True),
    "gzip in a pipe": lambda piped, text: piped(gzip.compress(text.encode("utf-16"))),
    "binary": lambda _, text: io.BytesIO(text.replace("\n", "\r\n").encode("utf-8-sig")),
    "text": lambda _, text: io.StringIO("\ufeff" + text.replace("\n", "\r\n")),
    "xz": lambda _, text: open_xz(lzma.compress(text.encode())),
    "trickle": lambda _, text: Trickle(text.replace("\n", "\r\n").encode("utf-32-be")),
    "trickle of gzip": lambda _, text: Trickle(gzip.compress(text.encode())),
}


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(_source, "PIECE", 50)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.usefixtures("small_pieces")
def test_every_tree_is_read(way, format, piped):
    assert trees.read(WAYS[way](piped, text_of(format))).tokens.tolist() == WORDS


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.usefixtures("small_pieces")
def test_an_error_has_its_line_and_column(way, format, piped):
    text, (_, broken, (line, column)) = text_of(format), FORMATS[format]
    with pytest.raises(trees.ParseError) as caught:
        trees.read(WAYS[way](piped, text + broken))
    assert (caught.value.line, caught.value.column) == (text.count("\n") + line, column)


def test_a_pipe_of_several_pieces(piped):
    words = [f"word{number:020}" for number in range(60_000)]
    text = "".join(f"(A {word})\n" for word in words)
    assert trees.read(piped(text.encode())).tokens.tolist() == words


@pytest.mark.usefixtures("small_pieces")
def test_an_error_may_point_many_pieces_back():
    leaves = ",\n".join(['{"label": 1}'] * 99)
    for text, format, place in [
        (f'{{"label": 1}}\n {{"label": 1, "kids": [{leaves}]}}', "json", "2:23: 'kids' holds"),
        ("\n" * 99 + ' {"label": 1, "kids": ["x"]}\n' * 99, "json", "1:1: no node has"),
        ("(A a)\n(A a) (B\n" + "(C c)\n" * 99, "ptb", r"2:7: this '\(' is never"),
    ]:
        with pytest.raises(trees.ParseError, match=f"<file>:{place}"):
            trees.read(io.StringIO(text), format)


@pytest.mark.parametrize(
    ("encoding", "fault", "as_text", "message"),
    [
        ("utf-8", b"\xff", False, ":3001:4: this is not utf-8"),
        ("utf-8", b"\0", True, ":3001:4: this is not utf-8"),
        ("cp1252", b"\x81", False, ":3001:4: this is not cp1252"),
        ("cp1252", b"\x81", True, "some of what follows is not cp1252"),
        ("utf-16-le", b"\0\xdc", False, "some of what follows is not utf-16-le"),
    ],
)
@pytest.mark.usefixtures("small_pieces")
def test_a_byte_that_is_no_text_is_named(encoding, fault, as_text, message):
    file = io.BytesIO(("(A é)\r\n" * 3000 + "(é ").encode(encoding) + fault + ")".encode(encoding))
    with pytest.raises(trees.ParseError, match=message):
        trees.read(io.TextIOWrapper(file, encoding) if as_text else file, encoding=encoding)


@pytest.mark.parametrize("mode", ["r", "rb"])
def test_tensorflows_own_files(mode, tmp_path):
    (path := tmp_path / "a.mrg").write_text(text_of("ptb"), "utf-8")
    with tf.io.gfile.GFile(str(path), mode) as file:
        assert trees.read(file).tokens.tolist() == WORDS


def test_a_list_may_mix_them_and_open_files_stay_open(piped, tmp_path):
    (path := tmp_path / "a.mrg").write_text("(A first)\n(A second)\n")
    with path.open() as file:
        file.readline()
        forest = trees.read([path, piped(b"(A piped)"), file, io.BytesIO(b'{"token": "json"}')])
        assert not file.closed
    assert forest.tokens.tolist() == ["first", "second", "piped", "second", "json"]


def test_an_open_file_lends_its_name(tmp_path):
    (path := tmp_path / "a.sexp").write_text("(A a)\n)")
    with path.open() as file, pytest.raises(trees.ParseError, match=r"a\.sexp:2:1"):
        trees.read(file)


def test_wrong_arguments_leave_the_input_unread():
    file = io.TextIOWrapper(io.BytesIO(b"(A a)"), "utf-8")
    with pytest.raises(ValueError, match="is open as utf-8 text"):
        trees.read(file, encoding="latin-1")
    with pytest.raises(LookupError, match="latin-99"):
        trees.read(file, encoding="latin-99")
    with pytest.raises(TypeError, match="a path, an open file or a list of them; got int"):
        trees.read([file, 0])
    assert len(trees.read(file)) == 1


@pytest.mark.parametrize("way", ["pipe", "fifo", "binary", "text"])
def test_a_stream_refuses_a_second_pass_before_it_gives_a_tree(way, piped, tmp_path):
    (path := tmp_path / "a.mrg").write_text("(A a)")
    stream = trees.stream([path, WAYS[way](piped, "(B b)")])
    assert [tree.tokens for tree in stream] == [["a"], ["b"]]
    with pytest.raises(io.UnsupportedOperation, match="only once"):
        next(iter(stream))


def test_a_pipe_feeds_one_epoch(piped):
    stream = trees.stream(piped(trees.unparse(FOREST, "json").encode()))
    batches, model = trees.dataset(stream, 3), classifier(trees.ChildSumTreeLSTM(2), False)
    assert len(model.predict(batches, verbose=0)) == len(FOREST)
    with pytest.raises(Exception, match="only once"):
        model.predict(batches, verbose=0)


@pytest.mark.parametrize("format", ["ptb", "json", "conllu"])
def test_a_stream_holds_little_of_its_input(format, monkeypatch):
    monkeypatch.setattr(_source, "PIECE", 10_000)
    monkeypatch.setattr(_reading, "_TREES_AT_ONCE", 10)
    data = FORMATS[format][0].format("x" * 5000).encode() * 600
    tracemalloc.start()
    try:
        count = sum(1 for _ in trees.stream(io.BytesIO(data)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 600
    assert peak < len(data) / 3
