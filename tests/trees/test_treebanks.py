"""Treebanks as they are published, and text that only looks like one."""

import io
import json
import math
import random

import pytest
import tensorflow as tf

from tests.processes import ROOT
from tf_plugin import trees
from tf_plugin.trees import Forest, Tree
from tf_plugin.trees._formats import _source

RAIN = Tree([-1, 0, 0], ["S", "NN", "VB"], ["", "rain", "falls"])
BODIES = {
    "ptb": "( (S (NN rain)\n     (VB falls)) )",
    "brackets": "(S (NN heavy rain) (VB falls))",
    "sexp": '(say "a b" (loud) 2)',
    "tree-sitter": "(call [0, 0] - [0, 3]\n  function: (name [0, 0] - [0, 1]))",
}
AROUND = {
    "banner": "*x*x*x*\n*x* Notice (C) *x*\n*x*x*x*\n\n{}\n",
    "rules": "=== part (1 ===\n{}\n-----\n",
    "comments": "# a note: (see 1)\n{} # (\n;; it's \"odd\n%% Sent 2)\n// x\n",
    "prose": "# text = He left (as in Li (1993)) with f(g(x, y))\n== Part (a 1) ==\n{}\n",
    "commented out": "# (S (NN snow)\n#    (VP (VB falls)))\n{}\n",
    "blocks": "/* a (\nb */\n/~*\nrain (falls)\n*~/\n{}\n<!-- (A a)\n-->\n",
    "tags": '<DOC>\n<TITLE>Rain (1)</TITLE>\n<S ID=1 t="a > (b">\n{}\n</S>\n</DOC>\n',
    "tags in the line": "<s id=1>{}</s>\n",
    "numbers": "12. {}\n",
    "numbers and tabs": "12\t{}\n",
    "numbers in brackets": "[12] {}\n",
    "names": "wsj_0001.1\t{}\n",
    "joined files": "\ufeff{}",
    "DOS": "{}\r\n\x1a",
}


@pytest.fixture(params=["whole", "in pieces"])
def read(request, monkeypatch):
    if request.param == "in pieces":
        monkeypatch.setattr(_source, "PIECE", 3)
    return lambda text, *rest, **named: trees.read(io.BytesIO(text.encode()), *rest, **named)


def rows(*lines):
    return "".join(line.replace(" ", "\t") + "\n" for line in lines)


@pytest.mark.parametrize("format", BODIES)
@pytest.mark.parametrize("around", AROUND.values(), ids=AROUND)
def test_what_lies_between_trees_is_skipped(around, format, read):
    clean, text = trees.parse(BODIES[format], format), around.format(BODIES[format]) * 2
    assert read(text, format) == read(text) == clean + clean


@pytest.mark.parametrize("format", ["ptb", "brackets", "tree-sitter"])
@pytest.mark.parametrize(
    "line",
    ["__label__1 {}", "-- {}", "* {}", "=={}==", "#7 {}", "# id 7: {}", "%pos\t{}", '<s p="{}">'],
)
def test_a_tree_is_not_skipped_with_the_text_before_it(line, format, read):
    tree = " ".join(BODIES[format].split())
    text = f"{tree}\n{line.format(tree)}\n"
    for given in (None, format):
        with pytest.raises(trees.ParseError, match=r":2:1: .*seems to hold a tree"):
            read(text, given)
    with pytest.raises(tf.errors.InvalidArgumentError, match="seems to hold a tree"):
        trees.decode(text, format)
    assert read(f"{tree}\n/* {line.format(tree)} */") == read(tree)


@pytest.mark.parametrize(
    "text", ["(A a)\n__label__1 (B b)", "(A a) ; (B b)", "(A a) // (S (B b))", "--1 (B b)\t0.5"]
)
def test_nor_is_a_tree_of_one_node_or_one_after_a_separator(text):
    with pytest.raises(trees.ParseError, match="seems to hold a tree"):
        trees.parse(text, "ptb")


def test_a_tree_is_not_taken_for_a_timing_line():
    assert trees.parse("1\t(call msg: (name))", "tree-sitter").edges.tolist() == ["", "msg"]


@pytest.mark.parametrize("format", ["ptb", "brackets", "tree-sitter"])
def test_a_number_on_its_own_line(format, read):
    assert read(f"1\n{BODIES[format]}\n2\n{BODIES[format]}") == read(BODIES[format] * 2)


@pytest.mark.parametrize("format", BODIES)
@pytest.mark.parametrize("title", ["Parsed on Monday", "Results", "Trees (version 2)"])
def test_a_title_is_named_and_the_advice_works(title, format, read):
    text = f"\n{title}\n{BODIES[format]}"
    for given in [None] + [format] * (format != "sexp" or title.startswith("Parsed")):
        with pytest.raises(trees.ParseError, match=r':2:1: .*start it with "# "'):
            read(text, given)
    assert read(text.replace(title, f"# {title}")) == read(BODIES[format])


def test_comments_without_a_space_in_a_treebank_of_lists(read):
    assert read('#1 "heavy\n' + BODIES["brackets"]) == read(BODIES["brackets"])


def test_atoms_outside_lists_are_still_trees():
    assert trees.parse("a b 1", "sexp").tokens.tolist() == ["a", "b", "1"]
    assert trees.parse("#t\n1\n(a)\n%b", "sexp").tokens.tolist() == ["#t", "1", "", "%b"]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        (r"(S (SYM \() (NN note) (SYM \)))", ["(", "note", ")"]),
        (r"(S (SYM :-\)) (NN a\/b))", [":-)", r"a\/b"]),
        ("(S (SYM :-\\))\n  (NN a)\n)", [":-)", "a"]),
        (r"(S (NN f\(x\)) (SYM \\))", ["f(x)", r"\\"]),
        (r"(S (SYM \() (NN a))", ["(", "a"]),
        (r"(S (SYM \) (NN a\))", ["\\", "a\\"]),
        ("(S (P () (NN note) (P )))", ["(", "note", ")"]),
        ('(S ($( -) (NN a) ($( "))', ["-", "a", '"']),
        ('(S (: ;) (Q ") (# #) (NN <s>) (SYM /*) (Q "))', [";", '"', "#", "<s>", "/*", '"']),
    ],
)
def test_odd_words(text, tokens, read):
    # Each tree is settled by itself, so the literal backslash between them stays one.
    for format in (None, "ptb"):
        first, literal, last = read(f"{text}\n(S (SYM \\))\n{text}\n", format)
        assert first == last
        assert (first.tokens, first.parents.tolist()) == (["", *tokens], [-1] + [0] * len(tokens))
        assert literal.tokens == ["", "\\"]
    assert trees.parse(text).tokens.tolist() == ["", *tokens]


@pytest.mark.parametrize("mark", [";", '"'])
@pytest.mark.parametrize(
    "text",
    [
        "(S (NP (New Town Hall)) (Z (@)) (VP (falls)))",
        "(S (Z (@)) (NP (New Town Hall)) (Z (@)) (VP (falls)))\n(S (NP (Old Town)) (Z (@)))",
        "(S (n casas casa) (F @ @) (v caen caer))",
    ],
)
def test_quotes_and_semicolons_in_a_treebank_with_several_words_a_node(text, mark, read):
    usual, odd = read(text.replace("@", ","), "sexp"), read(text.replace("@", mark))
    assert odd.parents.tolist() == usual.parents.tolist()
    assert [*odd.labels, *odd.tokens] == [
        word.replace(",", mark) for word in (*usual.labels, *usual.tokens)
    ]


def test_the_first_quote_may_come_late():
    start = "(S (NP (New Town Hall)) (VP (falls)))\n" * 30_000
    assert trees.parse(start + '(S (Z (")) (Z (")))')[-1].labels == ["S", "Z", '"', "Z", '"']
    assert trees.parse(start + '(say "a b")')[-1].tokens == ["", "a b"]


@pytest.mark.parametrize(
    "text",
    [
        '(join " ")',
        '(f "a)" "(b" x y)',
        "(f a b ; so ;)\n c)",
        '(f (g ()) (h ""))',
        "(a ())",
        "(f a ,(g b))",
    ],
)
def test_s_expressions_that_resemble_odd_treebanks(text):
    assert trees.parse(text) == trees.parse(text, "sexp")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(A,B,(C,D)E)F;", "Newick"),
        ("((a:0.1, b:0.2):0.3,\n c:1)\n", "Newick"),
        ("(A,B);\n(C,D);", "Newick"),
        ('<?xml version="1.0"?>\n<node cat="np"><node word="(a)"/></node>', "XML"),
        ("%% x\n#BOS 1\nEs\tPPER\t--\tSB\t500\n#EOS 1", "NEGRA"),
        ("ID=a.1 PARSER=GOLD\n(<T NP 0 1> (<L N NN NN rain N>) )", "CCGbank"),
        ("#1:1.[0] NP(Head:Nab:雨)#。(PERIODCATEGORY)", "Sinica"),
        ("# ::id 1\n(r / rain-01\n  :time (n / now))", "AMR"),
        ("[S [NP rain] [VP falls]]", "square brackets"),
        ("( Root (span 1 2)\n  ( Nucleus (leaf 1) (text _!Rain_!) ) )", "RST"),
        ('(S (NP a 5" nail) (NP a 6" nail))', ':1:11: a quote spans.*format="brackets"'),
        ("# (S (NN a))\n# (S (NN b))", ":3: .*in a comment"),
        ("(S (NN a b) (V c d))\n#2 (S (NN a b))", ":2:1: .*seems to hold a tree"),
        ("nsubj(falls-2, rain-1)", "Stanford"),
        ("good\t(S (NN a))\nbad\t(S (NN b))", "a table"),
        ('id,tree\n1,"(S (NN a))"', "a table"),
        ('"(S (NN a))"\n"(S (NN b))"', "a table"),
        (rows("1 a _ _ _ _ _ _ _ _"), "not parsed"),
        ('"# a"\n"1"\t"a"\t"_"\t"_"\t"_"\t"_"\t"0"\t"root"\n', "spreadsheet"),
        ("1;a;_;_;_;_;0;root;_;_\n", "spreadsheet"),
        (rows("1 a _ _ _ _ 2 x _ _", "", "2 b _ _ _ _ 0 root _ _"), "ends on line 1"),
        pytest.param("/* " * 20_000 + "(a b)", ":1:1: this comment is never", id="open comments"),
        ("<!-- a\n(a b)", ":1:1: this comment is never"),
        ("rain NN B-NP\nfalls VBZ B-VP", "chunks"),
        (rows("rain NN 2", "falls VB 0"), "Malt-Tab"),
        (rows("1 a a N N a a N 0 ROOT _"), "CoNLL 2008"),
        ("def f(x):\n    return (x + 1)", "outside any bracket"),
        ("(S (NN a) (VB b))\n(())\n", "empty"),
        ("(S (NN a))\n/* (S (NN b))", "comment is never closed"),
        ("(S (NN a))\nS (NN b))", "outside any bracket"),
        ("(S (NN a))\n3 (NN b))", "closes nothing"),
        (r"(S (SYM \() (A a) (B b) (C c) (D d) (E e) (F f) (G g) (H h) (NN a b))", "second word"),
        ("(a b c)\nMore\n(d e f)", ":2:1: this text is outside"),
        ("Export\n" + rows("1 a a N N _ 0 root _ _"), ":1:1: .* title"),
        ("# global.columns = ID FORM\n1\ta\n", "no HEAD"),
    ],
)
def test_text_that_is_not_read_is_named(text, cause, read):
    with pytest.raises(trees.ParseError, match=cause):
        read(text)


def test_a_parse_without_labels_is_named_and_the_advice_works(read):
    text = "( ( The dog ) ( barked . ) )\n( It ( rained . ) )\n"
    with pytest.raises(trees.ParseError, match="without labels"):
        read(text)
    forest = read(text.replace("(", "( X"), "brackets")
    assert [*filter(None, forest.tokens)] == ["The", "dog", "barked", ".", "It", "rained", "."]
    assert read("( ( S ( NN rain ) ( VB falls ) ) )") == Forest([RAIN])


def test_a_named_term_is_named_and_the_advice_works(read):
    text = 'add: "nat -> nat" (Prod(Name(Id n))(Ind(Id nat)))\n'
    with pytest.raises(trees.ParseError, match=r'a name and a quoted string.*format="sexp"'):
        read(text)
    assert read(text, "sexp").sizes.tolist() == [1, 1, 7]


RAINS = Tree([1, -1], ["nsubj", "root"], ["#", "falls"])
TEN = rows("1 # # N N _ 2 nsubj _ _", "2 falls fall V V _ 0 root _ _")
DIALECTS = {
    "declared": "# global.columns = ID FORM UPOS HEAD DEPREL\n"
    + rows("1 # N 2 nsubj", "2 falls V 0 root", ""),
    "declared without ID": "# global.columns = FORM XPOS HEAD DEPREL\n"
    + rows("# N 2 nsubj", "falls V 0 root", ""),
    "spaces without ID": "# global.columns = HEAD FORM DEPREL\n2 # nsubj\n0 falls root\n\n",
    "a header row": rows("ID HEAD FORM DEPREL", "1 2 # nsubj", "2 0 falls root", ""),
    "WORD for FORM": rows("ID WORD HEAD DEPREL", "1 # 2 nsubj", "2 falls 0 root", ""),
    "tags": f'<text id="a">\n<s>\n{TEN}</s>\n</text>\n',
    "eight columns": TEN.replace("\t_\t_\n", "\n") + "\n",
    "2009": rows(
        "1 # # # N N _ _ 2 0 nsubj x _ _ A0", "2 falls f f V V _ _ 0 1 root x Y fall.01 _", ""
    ),
    "a row of spaces between": TEN + " \n",
    "spaces": TEN.replace("\t", "   ") + "\n",
    "trailing tabs": TEN.replace("\n", "\t\n") + "\t\t\n",
    "joined files": f"\ufeff# text = x\n{TEN}",
}


@pytest.mark.parametrize("text", DIALECTS.values(), ids=DIALECTS)
def test_conll_dialects(text, read):
    forest = read(text * 2)
    assert forest == Forest([RAINS] * 2)
    assert forest.edges.tolist() == RAINS.labels * 2


def test_json_as_python_writes_it(read):
    node = {"p": math.nan, "label": "NaN", "q": [math.inf, -math.inf], "token": '" NaN \ufeff'}
    text = json.dumps(node, ensure_ascii=False)
    forest = read(f"\ufeff{text}\ufeff{text}\n\ufeff{text}", fields=["p", "q"])
    assert forest == Forest([Tree([-1], ["NaN"], [node["token"]])] * 3)
    assert forest.fields["q"].tolist() == [node["q"]] * 3
    assert all(map(math.isnan, forest.fields["p"]))
    with pytest.raises(trees.ParseError, match=r":2:12: this is not valid JSON"):
        read(text + '\n\ufeff{"a": NaN oops}')


def test_py150_inside_one_list(read):
    nodes = [{"type": "S", "children": [1, 2]}, {"type": "NN", "value": "rain"}]
    nodes.append({"type": "VB", "value": "falls"})
    for indent in (None, 1):
        assert read(json.dumps([nodes, [*nodes, 0]], indent=indent) * 2) == Forest([RAIN] * 4)


@pytest.mark.parametrize("text", ["", " \n", "\ufeff", "# only a note\n", "[]"])
def test_a_file_without_trees_is_named(text, tmp_path):
    (path := tmp_path / "lost.txt").write_text(text, "utf-8")
    with pytest.warns(UserWarning, match="lost.txt' holds no trees"):
        assert trees.read(path) == Forest()


def test_damaged_text_gives_trees_or_a_parse_error():
    rng, outcomes = random.Random(0), set()
    seeds = [around.format(body) for around in AROUND.values() for body in BODIES.values()]
    seeds += [*DIALECTS.values(), '{"label": NaN, "children": ["a"]}', '[[{"type": "a"}]]'] * 3
    marks = [*'()\\";#<>\t\n []{},0', "\ufeff", "NaN", "/*", "\\)", "²"]
    for _ in range(4000):
        text = rng.choice(seeds) + rng.choice(["", rng.choice(seeds)])
        for _ in range(rng.randrange(1, 4)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(marks) + text[at + rng.randrange(3) :]
        try:
            for tree in trees.parse(text):
                assert tree == Tree(tree.parents, tree.labels, tree.tokens, tree.edges)
            outcomes.add("read")
        except trees.ParseError as error:
            assert 1 <= error.line <= len(text.splitlines()) + 1  # noqa: PT017
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


DATA = ROOT.parent / "shared/data"


@pytest.mark.skipif(not DATA.exists(), reason="the public treebanks are not in ../shared/data")
@pytest.mark.parametrize(
    ("name", "count", "nodes"),
    [
        ("sst/dev.txt", 1101, 41_447),
        ("trees/conllu/*.conllu", 22, 514),
        ("trees/estree/under*", 1, 5391),
        ("trees/tree_sitter/*.sexp", 4, 225),
        ("trees/py150/*", 5, 40),
    ],
)
def test_public_files(name, count, nodes):
    forest = trees.read(DATA / name)
    assert (len(forest), forest.num_nodes) == (count, nodes)
