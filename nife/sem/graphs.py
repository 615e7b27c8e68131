"""The physics traced into graphs, for the kernels to spell and the counts to measure."""

from collections.abc import Sequence

from nife.sem import physics
from roofline.codegen import Expr, ordered, symbol
from roofline.codegen.source import Dialect, contract

Graph = tuple[list[Expr], list[Expr]]  # inputs and outputs


def _symbols(letter: str, count: int) -> list[Expr]:
    return [symbol(f"{letter}{i}") for i in range(count)]


def line(order: int, transposed: bool) -> Graph:
    """From the values on a line of nodes to their product with D or Dᵀ."""
    values = _symbols("v", order + 1)
    return values, physics.differentiate(values, transposed)


def point() -> Graph:
    """From the nine slopes of a point, its terms and its metric again, to the nine fluxes.

    Reading the metric twice spares the registers that would hold it.
    """
    slopes, terms, metric = _symbols("s", 9), _symbols("g", physics.TERMS), _symbols("m", 9)
    return slopes + terms + metric, physics.flux(physics.stress(slopes, terms), metric)


def constants(graph: Graph) -> list[Expr]:
    return [node for node in ordered(graph[1]) if node.op == "constant"]


def spelled(graph: Graph, dialect: Dialect, reads: Sequence[str], writes: Sequence[str]) -> list[str]:
    """Statements that put each output into its format string of `writes`, taking inputs from `reads` as needed."""
    sources = dict(zip(graph[0], reads, strict=True))
    names: dict[Expr, str] = {}
    lines = []
    for output, write in zip(contract(graph[1]), writes, strict=True):
        for node in ordered([output], names):
            if node in sources:
                names[node] = node.attr if node.op == "symbol" else f"c{len(names)}"
                lines.append(dialect.assignment.format(names[node], sources[node]))
            lines += dialect.statements([node], names)
        lines.append(write.format(names[output]))
    return lines
