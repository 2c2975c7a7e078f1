"""A region's ops as a list of values, and as the text that the native op takes."""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

VERSION = 2
# These take a set of axes: a mask, whose lowest bit stands for the last axis.
OPS_WITH_AXES = "reduce_sum", "reduce_max", "reduce_min", "drop_axes", "insert_axes", "axes_size"


class Node(NamedTuple):
    op: str  # A name in the table, "input" or "constant".
    operands: tuple[int, ...] = ()
    # An input's number, a mask of axes, or a constant's bits, which tell 0 from -0.
    detail: int = 0

    @property
    def constant(self) -> float:
        return struct.unpack("d", struct.pack("Q", self.detail))[0]


class Claim(NamedTuple):
    """Says that a backend's function computes a value directly from these operands."""

    backend: str
    pattern: str
    operands: tuple[int, ...]


class Value:
    """A node of a program. Arithmetic on it, and calling it with an op's name, add more."""

    def __init__(self, program: "Program", index: int) -> None:
        self.program, self.index = program, index

    def __call__(self, op: str, *others: "Value | float") -> "Value":
        return self.program.apply(op, self, *others)

    def along(self, op: str, axes: int) -> "Value":
        """Applies one of the ops that take a mask of axes."""
        return self.program.add(Node(op, (self.index,), axes))

    def __add__(self, other: "Value | float") -> "Value":
        return self("add", other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self("subtract", other)

    def __rsub__(self, other: float) -> "Value":
        return self.program.apply("subtract", other, self)

    def __mul__(self, other: "Value | float") -> "Value":
        return self("multiply", other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return self("divide", other)

    def __neg__(self) -> "Value":
        return self("negative")


class Program:
    """A list of nodes, each computed from earlier ones. Equal nodes are stored once."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.inputs: list[int] = []
        self._indices: dict[Node, int] = {}

    def add(self, node: Node) -> Value:
        if node not in self._indices:
            self._indices[node] = len(self.nodes)
            self.inputs += [len(self.nodes)] * (node.op == "input")
            self.nodes.append(node)
        return Value(self, self._indices[node])

    def input(self) -> Value:
        return self.add(Node("input", detail=len(self.inputs)))

    def constant(self, number: float) -> Value:
        return self.add(Node("constant", detail=struct.unpack("Q", struct.pack("d", number))[0]))

    def apply(self, op: str, *operands: Value | float) -> Value:
        values = [x if isinstance(x, Value) else self.constant(x) for x in operands]
        if op == "multiply":  # TensorFlow's own silu multiplies by 1.
            for one, other in (values, values[::-1]):
                if self.nodes[one.index].op == "constant" and self.nodes[one.index].constant == 1:
                    return other
        return self.add(Node(op, tuple(value.index for value in values)))

    def needed_for(self, outputs: Iterable[int]) -> set[int]:
        needed = set(outputs)
        for index in reversed(range(len(self.nodes))):
            if index in needed:
                needed.update(self.nodes[index].operands)
        return needed

    def encode(self, outputs: Sequence[int], claims: Mapping[int, Claim]) -> str:
        """Writes the region's text. It keeps every input, but no other node that is unused."""
        kept = sorted(self.needed_for(outputs) | set(self.inputs))
        number = {index: str(place) for place, index in enumerate(kept)}
        lines = [["region", str(VERSION)]]
        for node in map(self.nodes.__getitem__, kept):
            bits = [f"{node.detail:x}"] if node.op in ("constant", *OPS_WITH_AXES) else []
            lines.append([node.op, *bits, *map(number.__getitem__, node.operands)])
        for index, (backend, pattern, operands) in sorted(claims.items()):
            lines.append(["claim", number[index], backend, pattern, *(number[x] for x in operands)])
        lines.append(["output", *(number[output] for output in outputs)])
        return "".join(" ".join(words) + "\n" for words in lines)


class Decoded(NamedTuple):
    program: Program
    outputs: list[int]
    backends: list[str]


def decode(text: str) -> Decoded:
    """Reads a region's text that the native decoder has accepted.

    Claims are ignored, because they do not change what the region computes.
    """
    program, outputs, backends = Program(), [], set()
    indices: list[int] = []
    for op, *words in map(str.split, text.splitlines()[1:]):
        if op == "claim":
            backends.add(words[1])
        elif op == "output":
            outputs += [indices[int(word)] for word in words]
        elif op == "input":
            indices.append(program.input().index)
        else:
            detail = int(words.pop(0), 16) if op in ("constant", *OPS_WITH_AXES) else 0
            operands = tuple(indices[int(word)] for word in words)
            indices.append(program.add(Node(op, operands, detail)).index)
    return Decoded(program, outputs, sorted(backends))
