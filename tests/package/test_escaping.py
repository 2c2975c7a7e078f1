"""Text from users cannot forge a line of output or command the terminal."""

import pytest

from tf_plugin import _text, trees
from tf_plugin._cli import main

HOSTILE, SHOWN = "a\n\x1b[2J\u202e\x9b漢", r"a\n\x1b[2J\u202e\x9b漢"


def test_a_printed_tree():
    tree = trees.Tree([-1, 0, 0], [HOSTILE, "\t", "B"], ["", "", HOSTILE])
    assert str(tree) == f"{SHOWN}\n├─ \\t\n└─ B '{SHOWN}'"


def test_a_table():
    assert _text.table(["name"], [[HOSTILE]]) == f"name\n{SHOWN}"


def test_errors_about_a_file(tmp_path):
    (path := tmp_path / HOSTILE).write_text("1\ta\t_\t_\t_\t_\t\x1b[2J\tA\t_\t_\n")
    with pytest.raises(trees.ParseError) as caught:
        trees.read(path)
    assert str(caught.value).isprintable()
    assert str(caught.value).startswith(f"{tmp_path}/{SHOWN}:1:13: ")
    assert caught.value.file == str(path)
    with pytest.raises(ValueError, match="no such keys") as caught:
        trees.read(path, children_key="kids")
    assert SHOWN in str(caught.value)


@pytest.mark.parametrize("arguments", [["verify", HOSTILE], ["demo", f"--data={HOSTILE}"]])
def test_the_commands_errors(arguments, capsys):
    assert main(arguments) != 0
    message = capsys.readouterr().err.removesuffix("\n")
    assert message.isprintable()
    assert SHOWN in message


def test_an_unknown_option(capsys):
    with pytest.raises(SystemExit):
        main(["info", HOSTILE])
    assert f"unrecognized arguments: {SHOWN}\n" in capsys.readouterr().err
