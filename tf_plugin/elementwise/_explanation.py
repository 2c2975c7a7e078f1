"""What `fuse` did with each op."""

import collections
import dataclasses
import json
from collections.abc import Mapping
from typing import NamedTuple

from tf_plugin._text import table


class Row(NamedTuple):
    """One line of an `Explanation`: what became of one op."""

    node: str
    op: str
    kind: str
    region: int | None
    backend: str | None
    symbol: str | None
    reason: str | None
    inputs: tuple[str, ...]


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation:
    """What `fuse` does with each op, as `explain` returns it. It prints as a table.

    Attributes:
        rows: A named tuple for each op, with these fields:

            - `node`: The op's name in the graph.
            - `op`: Its name in patterns if it has one, or else its TensorFlow type.
            - `kind`: `"element-wise"`, `"broadcasting"`, `"reduction"` or `"other"`.
            - `region`: The number of its region, or `None` if it is not fused.
            - `backend`, `symbol`: The backend and the C function that compute it, if any.
            - `reason`: Why it is not fused, or `None`.
            - `inputs`: The nodes and function arguments that it reads.
        engines: What runs each region, by its number: `"generated code"`, `"the interpreter"` and
            the reason, a backend's device, or several of those.
        launches: How many functions a call runs on backends' devices.
        transfers: How many tensors it uploads to those devices, or downloads. Both counts take
            each branch and each loop's body once, and unknown sizes to be alike and above 1.

    Examples:
        >>> fused = tf_plugin.elementwise.fuse(lambda x: tf.tanh(x @ x))
        >>> with tf.device("CPU"):
        ...     explanation = fused.explain(tf.TensorSpec([2, 2]))
        >>> [(row.op, row.region, row.backend) for row in explanation.rows]
        [('MatMul', None, None), ('tanh', 1, 'built-in')]
        >>> explanation.engines
        {1: 'generated code'}
    """

    rows: tuple[Row, ...]
    engines: Mapping[int, str] = dataclasses.field(default_factory=dict, hash=False)
    launches: int = 0
    transfers: int = 0

    def __repr__(self) -> str:
        lines = [
            [row.node, row.op, row.kind, row.region, row.backend, row.symbol, row.reason]
            for row in self.rows
        ]
        header = ["node", "op", "kind", "region", "backend", "symbol", "left out because"]
        regions = collections.defaultdict(list)
        for number, engine in self.engines.items():
            regions[engine].append(str(number))
        notes = [
            f"\nRegion{'s' * (len(numbers) > 1)} {', '.join(numbers)}: run by {engine}."
            for engine, numbers in regions.items()
        ]
        if self.launches:
            notes.append(f"\nLaunches on devices: {self.launches}. Transfers: {self.transfers}.")
        return "".join([table(header, lines), *notes])

    def graphviz(self) -> str:
        """Draws the graph, with a box around each region.

        Returns:
            Text in Graphviz's DOT language, which `dot -Tpng` turns into a picture.
        """

        def quoted(text: str) -> str:
            return json.dumps(text, ensure_ascii=False)

        regions, edges = collections.defaultdict(list), []
        for row in self.rows:
            detail = row.reason or ": ".join(filter(None, (row.backend, row.symbol)))
            colour = "white" if row.reason else "gold" if row.symbol else "lightblue"
            label = quoted(f"{row.op}\n{detail}")
            regions[row.region].append(
                f"{quoted(row.node)} [shape=box, style=filled, fillcolor={colour}, label={label}];"
            )
            edges += [f"{quoted(source)} -> {quoted(row.node)};" for source in row.inputs]
        lines = regions.pop(None, [])
        for number, nodes in regions.items():
            lines += [f'subgraph cluster_{number} {{ label="region {number}";', *nodes, "}"]
        return "\n  ".join(["digraph fused {", *lines, *edges]) + "\n}\n"
