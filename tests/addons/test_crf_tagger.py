"""The example learns from context what a word alone does not tell."""

import runpy

import pytest
import tensorflow as tf

from tests.processes import ROOT

SENTENCES = "the/DET fish/NOUN swim/VERB", "we/PRON fish/VERB", "the/DET swim/NOUN"


@pytest.mark.slow
def test_it_beats_the_most_frequent_tag(tmp_path, monkeypatch, capsys):
    lines = []
    for sentence in SENTENCES * 10:
        for place, pair in enumerate(sentence.split()):
            word, tag = pair.split("/")
            lines.append(f"{place + 1}\t{word}\t_\t{tag}\t_\t_\t{place}\tdep\t_\t_\n")
        lines.append("\n")
    (tmp_path / "tagged.conllu").write_text("".join(lines))
    monkeypatch.setattr("sys.argv", ["crf_tagger", str(tmp_path / "tagged.conllu"), "--epochs=8"])
    runpy.run_path(str(ROOT / "examples/crf_tagger.py"), run_name="__main__")
    tf.random.set_seed(None)
    output = capsys.readouterr().out
    assert "held-out accuracy: 100.0%" in output
    assert "most frequent tag: 71.4%" in output  # "fish" and "swim" are each wrong once in 7 words.
