"""The order of a long loop body, and where it loads values again, for a CPU with too few registers to hold them.

LLVM keeps close to the order that it is given. A core looks only some 60 instructions ahead, so chains of dependent
operations must be interleaved for it, and what is in memory anyway should be loaded again instead of being spilled.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from roofline.codegen.expr import Expr, ordered

Place = TypeVar("Place", bound=Hashable)  # somewhere in memory; equal places are the same memory
RELOAD = 2.5  # how much sooner a value gives up its register if it need not be stored first


class Step(NamedTuple):
    """One of "compute", "load" and "store"."""

    action: str
    value: Expr
    place: Any = None


def _compact(results: Sequence[Expr], stored: Sequence[Expr], loaded: Mapping[Expr, Place]) -> list[Expr]:
    """An order that keeps few values alive: first what all results share, and at once whatever takes no register."""
    nodes = [node for node in ordered([*results, *stored], loaded) if node.varies]
    users = defaultdict(list)
    for node in nodes:
        for arg in node.args:
            users[arg].append(node)
    todo, unstored, done = set(nodes), set(nodes) - set(stored), []

    def free(node: Expr, last: Expr) -> bool:
        """Whether `node` is stored, is the last use of a value, or reads what `last` has just loaded."""
        ends = any(arg in unstored and todo.intersection(users[arg]) == {node} for arg in node.args)
        return node not in unstored or ends or len({*node.args} & {*last.args} & loaded.keys()) > 1

    def take(node: Expr) -> None:
        todo.remove(node)
        done.append(node)
        for user in (user for value in (node, *node.args) for user in users[value]):
            if user in todo and todo.isdisjoint(user.args) and free(user, node):
                take(user)

    served = Counter(node for result in results for node in ordered([result]))
    for node in sorted(ordered([*results, *stored]), key=lambda node: served[node] < len(results)):
        if node in todo:
            take(node)
    return done


def _staggered(nodes: list[Expr], stagger: int) -> list[Expr]:
    waits: dict[Expr, int] = {}
    for node in nodes:
        waits[node] = max((waits[arg] + 1 for arg in node.args if arg in waits), default=0)
    place = {node: k + stagger * waits[node] for k, node in enumerate(nodes)}
    return sorted(nodes, key=place.__getitem__)


def _with_stores(nodes: list[Expr], stores: Mapping[Place, Expr], held: Mapping[Place, Expr]) -> Iterator[Step]:
    """Each value is stored as soon as it is known, but after whatever still has to be copied from its place."""
    places = defaultdict(list)
    for place, value in stores.items():
        places[value].append(place)

    def store(value: Expr) -> Iterator[Step]:
        for place in places.pop(value, ()):
            if place in held:
                yield from store(held[place])
            yield Step("store", value, place)

    for node in nodes:
        yield Step("compute", node)
        for value in (*node.args, node):
            yield from store(value)
    for value in list(places):
        yield from store(value)


def program(
    results: Sequence[Expr], stores: Mapping[Place, Expr], loads: Mapping[Expr, Place], registers: int, stagger: int
) -> Iterator[Step]:
    """Steps that do the `stores` and end with the `results` at hand.

    `loads` gives the places of the inputs. A store may overwrite one. A value may be loaded several times, and each
    use is of the latest copy. An operation moves back `stagger` places for each one that it waits for.
    """
    held = {place: value for value, place in loads.items()}
    steps = list(_with_stores(_staggered(_compact(results, list(stores.values()), loads), stagger), stores, held))
    reads = [step.value.args if step.action == "compute" else (step.value,) for step in steps]
    uses = defaultdict(list)  # the times still to come, the next one last
    for time, values in reversed(list(enumerate([*reads, results]))):
        for value in values:
            uses[value].append(time)
    in_memory, live = dict(loads), dict[Expr, None]()

    def fetch(values: Sequence[Expr]) -> Iterator[Step]:
        for value in values:
            if value not in live and value in in_memory:
                yield Step("load", value, in_memory[value])
            live[value] = None

    for time, (step, values) in enumerate(zip(steps, reads, strict=True)):
        if (old := held.get(step.place)) is not None and uses[old] and in_memory[old] == step.place:
            yield from fetch([old])
            del in_memory[old]
        yield from fetch(values)
        yield step
        live[step.value] = None
        if step.action == "store":
            in_memory[step.value] = step.place
        for value in values:
            uses[value].pop()
        live = {value: None for value in live if uses[value]}
        while len(live) >= registers:
            del live[max(live, key=lambda value: (uses[value][-1] - time) * (RELOAD if value in in_memory else 1))]
    yield from fetch(results)
