"""Trees from files to `model.fit`: readers, batching and Tree-LSTMs. See docs/trees.md."""

import sys as _sys

from tf_plugin.trees._batching._dataset import dataset
from tf_plugin.trees._data._forest import Forest, Tree
from tf_plugin.trees._data._python_ast import from_ast
from tf_plugin.trees._formats._decode_op import decode, flat_parents
from tf_plugin.trees._formats._reading import Stream, parse, read, stream
from tf_plugin.trees._formats._source import ParseError
from tf_plugin.trees._formats._writing import unparse, write
from tf_plugin.trees._layers._lstm_layers import ChildSumTreeLSTM, NaryTreeLSTM, TopDownTreeLSTM
from tf_plugin.trees._layers._readouts import RootState, TreePooling
from tf_plugin.trees._layers._rnn import TreeRNN
from tf_plugin.trees._layers._schedule import Schedule, schedule
from tf_plugin.trees._layers._vocabulary import Vocabulary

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
    "decode",
    "flat_parents",
    "from_ast",
    "parse",
    "read",
    "schedule",
    "stream",
    "unparse",
    "write",
]

# Pickles of trees name the module that their classes were released in.
_sys.modules["tf_plugin.trees._forest"] = _sys.modules[Forest.__module__]
