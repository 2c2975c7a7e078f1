"""Trees from files to `model.fit`: readers, batching and Tree-LSTMs. See docs/trees.md."""

from tf_plugin.trees._ast import from_ast
from tf_plugin.trees._dataset import dataset
from tf_plugin.trees._forest import Forest, Tree
from tf_plugin.trees._lstm_layers import ChildSumTreeLSTM, NaryTreeLSTM, TopDownTreeLSTM
from tf_plugin.trees._read import Stream, parse, read, stream
from tf_plugin.trees._readouts import RootState, TreePooling
from tf_plugin.trees._rnn import TreeRNN
from tf_plugin.trees._schedule import Schedule, schedule
from tf_plugin.trees._source import ParseError
from tf_plugin.trees._vocabulary import Vocabulary
from tf_plugin.trees._write import unparse, write

__all__ = [
    "ChildSumTreeLSTM",
    "Forest",
    "NaryTreeLSTM",
    "ParseError",
    "RootState",
    "Schedule",
    "Stream",
    "TopDownTreeLSTM",
    "Tree",
    "TreePooling",
    "TreeRNN",
    "Vocabulary",
    "dataset",
    "from_ast",
    "parse",
    "read",
    "schedule",
    "stream",
    "unparse",
    "write",
]
