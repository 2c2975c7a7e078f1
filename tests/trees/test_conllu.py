"""No word, relation or field is lost on the way into or out of CoNLL-U."""

import conllu
import pytest

from tf_plugin import trees
from tf_plugin.trees import Tree

ROWS = (
    "1\tDogs\tdog\u200cs\tNOUN\tN N\tNumber=Plur\t2\tnsubj\t2:nsubj\tGloss=a  b\n"
    "2\tbark\tbark\tVERB\tVBP\t_\t0\troot\t0:root\t_\n"
    "3\t   \t \tSPACE\t_SP\t_\t2\tdep\t_\tSpaceAfter=No\n"
)
COLUMNS = "lemma", "upos", "xpos", "feats", "deps", "misc"
WITHOUT_ID = "# global.columns = FORM XPOS HEAD DEPREL\n"


def body(text):
    return "".join(line + "\n" for line in text.split("\n") if line[:1].isdigit())


@pytest.mark.parametrize("label_key", [None, "upos", "xpos", "lemma", "form"])
def test_every_column_is_written_as_it_was_read(label_key):
    forest = trees.parse(ROWS, label_key=label_key, fields=COLUMNS)
    text = trees.unparse(forest, "conllu")
    assert body(text) == ROWS
    assert trees.parse(text) == forest


@pytest.mark.parametrize("column", ["upos", "xpos"])
def test_tags_as_labels_leave_the_relations_their_column(column):
    forest = trees.parse(ROWS, label_key=column)
    text = trees.unparse(forest, "conllu")
    assert trees.parse(text) == trees.parse(text, label_key=column) == forest
    assert trees.parse(text, label_key="deprel").labels.tolist() == ["nsubj", "root", "dep"]
    assert trees.parse(text + ROWS).labels[3:].tolist() == ["nsubj", "root", "dep"]


def test_another_reader_finds_every_field():
    fields = {"misc": ["SpaceAfter=No", ""], "lemma": [1, 2], "note": ["a|b", ""], "p": [0.5, 0]}
    tree = Tree([-1, 0], ["root", "punct"], ["New York", "!"], fields=fields)
    _, sentence = conllu.parse(trees.unparse([tree, tree], "conllu"))
    assert sentence.metadata == {"sent_id": "2", "text": "New York!"}
    assert [(word["deprel"], word["lemma"], word["misc"]) for word in sentence] == [
        ("root", "1", {"SpaceAfter": "No", "note": r"a\pb", "p": "0.5"}),
        ("punct", "2", {"p": "0.0"}),
    ]


@pytest.mark.parametrize(
    ("cause", "tree"),
    [
        ("DEPREL cannot have a space", Tree([-1], ["a b"], ["c"])),
        ("FORM cannot have", Tree([-1], ["a"], [" c"])),
        ("no column has", Tree([-1], ["a"], ["b"], ["c"], {"upos": ["d"], "xpos": ["e"]})),
    ],
)
def test_what_has_no_place_is_refused(cause, tree):
    with pytest.raises(ValueError, match=cause):
        trees.unparse(tree, "conllu")


def test_several_roots_hang_from_an_added_node_that_is_not_written():
    text = ROWS.replace("2\tdep", "0\tdep")
    (tree,) = trees.parse(text, fields=COLUMNS)
    assert (tree.parents.tolist(), tree.tokens) == ([1, 3, 3, -1], ["Dogs", "bark", "   ", ""])
    assert body(trees.unparse(tree, "conllu")) == text


@pytest.mark.parametrize("gap", [" ", "\t"])
@pytest.mark.parametrize("word", ["#", "#rain", "<s>", "</s>"])
def test_a_word_that_looks_like_a_comment_or_a_tag(word, gap):
    rows = f"see V 0 root\n{word} N 1 obj\n! P 1 punct\n".replace(" ", gap)
    (tree,) = trees.parse(f"{WITHOUT_ID}# sent_id = 1\n<s>\n{rows}</s>\n")
    assert tree.tokens == ["see", word, "!"]


def test_a_comment_that_could_be_a_word():
    text = WITHOUT_ID + "# sentence 1 follows\n"
    assert trees.parse(text + "go\tV\t0\troot\n").tokens.tolist() == ["go"]
    with pytest.raises(trees.ParseError, match=":2:1: this could be a comment"):
        trees.parse(text + "go V 0 root\n")
