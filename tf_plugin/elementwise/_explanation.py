"""What `fuse` did with each op."""

import collections
import dataclasses
import json
from typing import NamedTuple

from tf_plugin._text import table


class Row(NamedTuple):
    node: str  # The op's name in the graph.
    op: str  # Its name in patterns if it has one, or else its type.
    kind: str  # "element-wise", "broadcasting" or "other".
    region: int | None
    backend: str | None
    symbol: str | None
    reason: str | None  # Why it is in no region.
    inputs: tuple[str, ...]  # Other rows' nodes, and the function's arguments.


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation:
    """Prints as a table. `rows` has the same facts."""

    rows: tuple[Row, ...]

    def __repr__(self) -> str:
        lines = [
            [row.node, row.op, row.kind, row.region, row.backend, row.symbol, row.reason]
            for row in self.rows
        ]
        return table(
            ["node", "op", "kind", "region", "backend", "symbol", "left out because"], lines
        )

    def graphviz(self) -> str:
        """The graph in the DOT language, with a box around each region."""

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
