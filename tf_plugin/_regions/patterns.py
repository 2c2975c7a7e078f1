"""Patterns of ops that a backend's function computes, such as `relu(add(x, y))`."""

import ast
import difflib
import functools
import math
from collections.abc import Callable, Collection
from typing import NamedTuple

import tensorflow as tf

from tf_plugin._regions import finder
from tf_plugin._regions.program import Node, Program, Value
from tf_plugin._regions.table import ROUNDING_OPS, SHAPE_OPS, TABLE
from tf_plugin._tf import graphs

MOST_OPERANDS, MOST_CHARACTERS = 8, 1000

_ALIASES = {"sub": "subtract", "mul": "multiply", "div": "divide"}
# TensorFlow makes these of several ops, and not the same ones in every version.
_COMPOSITES: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "silu": tf.nn.silu,
    "gelu": tf.nn.gelu,
    "approximate_gelu": functools.partial(tf.nn.gelu, approximate=True),
    "log_sigmoid": tf.math.log_sigmoid,
}
_NAMES = sorted({*TABLE, *_COMPOSITES} - {*SHAPE_OPS, *ROUNDING_OPS.values(), "stop_gradient"})


class Pattern(NamedTuple):
    text: str
    variables: list[str]  # In the order in which they first appear.
    tree: ast.Call  # Its ops have their names from the table, not their short names.

    def key(self, scalars: Collection[int]) -> str:
        """The pattern's name in a saved model, which does not depend on how it was spelt."""

        def spell(node: ast.expr) -> str:
            if isinstance(node, ast.Call):
                return f"{ast.unparse(node.func)}({','.join(map(spell, node.args))})"
            if isinstance(node, ast.Name):
                number = self.variables.index(node.id)
                return f"{'s' if number in scalars else 'x'}{number}"
            return repr(float(ast.literal_eval(node)))

        return spell(self.tree)

    def expand(self, dtype: tf.DType) -> Value:
        """Builds a program whose inputs are the pattern's variables, and returns its result."""
        program = Program()
        inputs = {name: program.input() for name in self.variables}

        def build(node: ast.expr) -> Value:
            if isinstance(node, ast.Name):
                return inputs[node.id]
            if not isinstance(node, ast.Call):
                return program.constant(float(dtype.as_numpy_dtype(ast.literal_eval(node))))
            name, operands = ast.unparse(node.func), list(map(build, node.args))
            if name in _COMPOSITES:
                return _inline(_traced(name, dtype), operands[0])
            return program.apply(name, *operands)

        return build(self.tree)


@functools.cache
def _traced(name: str, dtype: tf.DType) -> Value:
    with tf.init_scope():
        function = tf.function(lambda x: _COMPOSITES[name](x), autograph=False)
        graph = function.get_concrete_function(tf.TensorSpec([2], dtype)).graph
        (region,), _ = finder.find(graphs.whole(graph))
    return region.values[region.outputs[0].name]


def _inline(result: Value, operand: Value) -> Value:
    copies: list[Value] = []
    for op, operands, detail in result.program.nodes:
        node = Node(op, tuple(copies[index].index for index in operands), detail)
        copies.append(operand if op == "input" else operand.program.add(node))
    return copies[result.index]


def _check(node: ast.expr, variables: list[str], wants_truth: bool) -> None:
    gives_truth = False
    if isinstance(node, ast.Name):
        variables += [node.id] * (node.id not in variables)
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and not node.keywords:
        name = node.func.id = _ALIASES.get(node.func.id, node.func.id)
        if name not in _NAMES:
            close = difflib.get_close_matches(name.lower(), _NAMES, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"They are: {', '.join(_NAMES)}"
            raise ValueError(f"{name!r} is not an element-wise op. {hint}")
        entry = TABLE.get(name, TABLE["relu"])  # Like relu, a composite has one real operand.
        if len(node.args) != entry.arity:
            raise ValueError(f"{name} takes {entry.arity} operands; got {len(node.args)}")
        for position, operand in enumerate(node.args):
            _check(operand, variables, position < entry.truth_operands)
        gives_truth = entry.gives_truth
    else:
        number = (
            node.operand
            if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)
            else node
        )
        if not (
            isinstance(number, ast.Constant) and type(number.value) in (int, float)
        ) or math.isinf(float(ast.unparse(number))):
            raise ValueError(
                f"{ast.unparse(node)!r} is not a call of an op, a variable or a number"
            )
    if wants_truth and not gives_truth:
        raise ValueError(f"{ast.unparse(node)!r} must be a comparison: bools are not passed")


def parse(text: str) -> Pattern:
    """Parses and checks a pattern. Raises `ValueError` if it is invalid."""
    if not isinstance(text, str) or len(text) > MOST_CHARACTERS:
        raise ValueError(f"it must be a string of at most {MOST_CHARACTERS} characters")
    try:
        return _checked(text, ast.parse(text.strip(), mode="eval").body)
    except SyntaxError as error:
        raise ValueError(error.msg) from None
    except (RecursionError, MemoryError):
        raise ValueError("it is nested too deeply") from None


def _checked(text: str, tree: ast.expr) -> Pattern:
    if not isinstance(tree, ast.Call):
        raise ValueError('it must be a call of an op, such as "add(x, y)"')
    variables: list[str] = []
    _check(tree, variables, False)
    if not 1 <= len(variables) <= MOST_OPERANDS:
        raise ValueError(f"it must have from 1 to {MOST_OPERANDS} variables")
    pattern = Pattern(text, variables, tree)
    result = pattern.expand(tf.float32)
    op = result.program.nodes[result.index].op
    if op == "input" or TABLE[op].gives_truth:
        raise ValueError("it must compute numbers: bools are not passed")
    return pattern
