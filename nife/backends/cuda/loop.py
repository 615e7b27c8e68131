"""The statements of a CUDA kernel's loop along x."""

import itertools
from collections import defaultdict

from nife.backends.naming import Place, invariants
from nife.backends.tuning import Shape
from nife.physics.stencils import PROFILES, Field, Profile
from roofline.codegen import Expr, ordered
from roofline.codegen.source import CUDA

X, Y, Z = range(3)
PROFILE_MARGIN = 64  # zeros at each end of a profile, for the threads of a patch that lie outside the mesh


def _profile(profile: Profile, dx: int) -> str:
    start = f"profiles + {profile.axis * PROFILES + profile.slot} * profile_stride + {PROFILE_MARGIN}"
    return (f"Pack(*({start} + x + {dx}))", f"along_y({start} + y)", f"along_z({start} + group * LANES)")[profile.axis]


def _crosses_rows(node: Expr) -> bool:
    return node.op == "shift" and node.attr[0] == Y


class Loop:
    """The statements before the loop, and at its top, middle and bottom. It `serves` sources and receivers, or not."""

    def __init__(self, outputs: dict[Field, Expr], places: dict[Field, Place], shape: Shape, serves: bool) -> None:
        self.places, self.shape, self.serves = places, shape, serves
        self.names, fixed = invariants(list(outputs.values()))
        self.before = list(CUDA.statements(fixed, self.names, "k"))
        self.top = ["const unsigned early = x + 1 < patch.x1 ? at + stride : at;"] * shape.ahead
        self.body: list[str] = []
        self.bottom: list[str] = []
        self.numbers = itertools.count()
        self.offers: dict[Expr, int] = {}  # the slot of shared memory of each exchange along y
        self.staged: dict[Expr, str] = {}  # the names of the loads that come through shared memory
        nodes = ordered(outputs.values())

        # Exchanges along y that do not depend on one another share a barrier.
        depths: dict[Expr, int] = {}
        for node in nodes:
            depths[node] = max((depths[arg] for arg in node.args), default=0) + _crosses_rows(node)
        last = max(depths.values())
        rounds = [[node for node in nodes if _crosses_rows(node) and depths[node] == k + 1] for k in range(last)]
        # A round's slots are free again after the next round's barrier.
        even, odd = (max(map(len, rounds[k::2]), default=0) for k in (0, 1))
        self.slots = even + odd  # of shared memory, each with a row for every thread

        self._windows([node for node in nodes if node.op == "symbol" and isinstance(node.attr.array, Field)])
        self._profiles([node for node in nodes if node.op == "symbol" and isinstance(node.attr.array, Profile)])
        copies = self._stage() if shape.staged else []
        for k, crossings in enumerate(rounds):
            for slot, node in enumerate(crossings, k % 2 * even):
                self._compute(node.args[0])
                self.offers[node] = slot
                self.body.append(f"offer<{node.attr[1]}>(mine, {slot}, {self.names[node.args[0]]});")
            self.body += ["__syncthreads();", *copies[k::last]]  # all at once, they would fill the queue and stall
            for node in crossings:
                self._compute(node)
        self.bottom += ["__syncthreads();"] * (last % 2)
        for value in outputs.values():
            self._compute(value)
        for target, value in outputs.items():
            self.body.append(f"store({self._address(target, 0, 0)}, {self.names[value]}, x >= patch.x0, owns);")

    def _address(self, field: Field, dx: int, dy: int, at: str = "at") -> str:
        terms = [f" + {d} * {stride}" for d, stride in ((dx, "x_stride"), (dy, "groups")) if d]
        return f"{self.places[field].name}, {at}{''.join(terms)}, groups"

    def _windows(self, nodes: list[Expr]) -> None:
        """A field's planes pass through a window of registers, so that each is read once, and early."""
        windows: defaultdict[tuple[Field, int], dict[int, Expr]] = defaultdict(dict)
        for node in nodes:
            field, (dx, dy, _) = node.attr
            windows[field, dy][dx] = node
        for (field, dy), planes in windows.items():
            front = max(planes)
            held = {dx: f"w{next(self.numbers)}" for dx in range(min(planes), front + self.shape.ahead + 1)}
            *older, newest = held
            self.before += [f"Pack {held[dx]} = load({self._address(field, dx, dy)});" for dx in older]
            self.bottom += [f"{held[dx]} = {held[dx + 1]};" for dx in older]
            self.names |= {node: held[dx] for dx, node in planes.items()}
            if self.shape.staged:
                self.staged[planes[front]] = self.names.pop(planes[front])
                continue
            if self.shape.prefetch:
                self.top.append(f"if (x + 1 < patch.x1) prefetch({self._address(field, front + 1, dy)});")
            address = self._address(field, front, dy, "early" if self.shape.ahead else "at")
            self.top.append(f"const Pack {held[newest]} = load({address});")

    def _stage(self) -> list[str]:
        """Set up the ring of staged planes. Returns the copies of a turn of the loop."""
        ahead, loads = self.shape.staged, [node.attr for node in self.staged]

        def copies(turns: int) -> list[str]:
            return [
                f"stage.copy({k}, {self.places[field].name}, {dx}, x + {turns} < patch.x1);"
                for k, (field, (dx, _, _)) in enumerate(loads)
            ]

        self.before[:0] = [
            f"Stage<{len(loads)}, {ahead}> stage(mine + {self.slots} * THREADS + WIDTH, at, stride, groups);",
            *(line for turns in range(ahead) for line in (*copies(turns), "stage.turn();")),
        ]
        self.top.append("stage.wait();")
        self.bottom.append("stage.turn();")
        self.slots += (ahead + 1) * len(loads) * self.shape.rows
        return copies(ahead)

    def _profiles(self, nodes: list[Expr]) -> None:
        """They are read before any barrier, which a load could not be moved across."""
        read: dict[str, str] = {}
        for node in nodes:
            profile, (dx, _, _) = node.attr
            if (value := _profile(profile, dx)) not in read:
                read[value] = f"w{next(self.numbers)}"
                (self.top if profile.axis == X else self.before).append(f"const Pack {read[value]} = {value};")
            self.names[node] = read[value]

    def _compute(self, output: Expr) -> None:
        for node in ordered([output], self.names):
            name, args = self.staged.get(node) or f"t{next(self.numbers)}", [self.names[arg] for arg in node.args]
            self.names[node] = f"{args[0]}[{node.attr}]" if node.op == "take" else name
            if node in self.staged:
                self.body.append(f"const Pack {name} = stage.read({list(self.staged).index(node)});")
            elif node.op == "delay":
                self.before.append(f"Pack {name}(0);")
                self.bottom.insert(0, f"{name} = {args[0]};")
            elif _crosses_rows(node):
                self.body.append(f"const Pack {name} = shift_y<{node.attr[1]}>(mine, {self.offers[node]}, {args[0]});")
            elif node.op == "shift":
                self.body.append(f"const Pack {name} = shift_z<{node.attr[1]}>({args[0]});")
            elif node.op == "bundle":
                self.body.append(f"Pack {name}[] = {{{', '.join(args)}}};")
                if self.serves:
                    self._serve(name, *node.attr)
            elif node.op != "take":
                self.body.append(CUDA.assignment.format(name, CUDA.spell(node, args)))

    def _serve(self, state: str, step: int, lead: int) -> None:
        """The points of a step that runs `lead` planes ahead of the last."""
        self.before.append(f"Cursor {state}_points(my_starts, points, y, ny, group, groups);")
        arguments = f"{state}, x + {lead}, tables, first_row + {step}, patch, owns, dt"
        self.body.append(f"{state}_points.serve<{int(not step)}>({arguments});")
