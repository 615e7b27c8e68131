"""Where labels go, so that none touches anything and each is plainly that of its own marker or line. Units are points.

Each label has many places clear of the drawing, each with a cost. `choose` takes one for each, clear of the rest.
"""

import functools
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from roofline.report.geometry import Array, Boxes, Mask, boxes, strokes

RADIUS = 4.0  # of a marker that may get a label
CLEAR = 1.2  # between a label and anything else
APART = 4.0  # how much further than its own marker any other must be from a label without a leader
LEADER = 4.0  # the cost of needing one; each 10 points of its length cost 1 more
CROSSING = 1.5  # the cost of each line that a leader crosses
PASSING = 15.0  # and of each marker that it passes under
DISPLACING = 3.0  # the cost of taking the place of a label that has chosen once
TURNS = 10  # for each label, on average, at most
HOMELESS = 1000.0  # the cost of finding no place
LENGTHS = (14, 20, 28, 38, 50, 65, 85, 110, 140)  # of leaders
ANGLES = np.radians(np.arange(0, 360, 15))
COMPASS = np.c_[np.cos(ANGLES), np.sin(ANGLES)].round(12)


class Drawing(NamedTuple):
    corners: Array  # lower left and upper right
    markers: Array
    lines: Array  # segments
    radii: Array  # of the markers

    def gaps(self, shapes: Boxes) -> Array:
        """From each shape to the edge of each marker."""
        return shapes.distances(self.markers) - self.radii


class Places(NamedTuple):
    """Those of one label, a row for each."""

    text: Boxes
    anchor: Array  # on what it names
    tip: Array  # where its leader ends; the anchor, if it has none
    cost: Array

    def take(self, which: ArrayLike) -> "Places":
        return Places(self.text.take(which), *(field[np.asarray(which)] for field in self[1:]))

    @property
    def led(self) -> Mask:
        return (self.anchor != self.tip).any(axis=1)


def joined(*parts: Places) -> Places:
    text = Boxes(*map(np.concatenate, zip(*(part.text for part in parts), strict=True)))
    return Places(text, *map(np.concatenate, zip(*(part[1:] for part in parts), strict=True)))


def _around(anchors: Array, half: Array, distances: Sequence[float]) -> Places:
    """Level text whose nearest side or corner lies at each distance from each anchor, in each direction."""
    steps = (np.asarray(distances)[:, None, None] * COMPASS).reshape(-1, 2)
    anchor, step = np.repeat(anchors, len(steps), axis=0), np.tile(steps, (len(anchors), 1))
    length = np.linalg.norm(step, axis=1)
    side = np.clip(step / length[:, None] * (4, 1.4), -1, 1)
    cost = length / 10 + 0.3 * (step[:, 0] < 0) + 0.6 * abs(step[:, 1]) / length
    return Places(boxes(anchor + step + side * half, (1, 0), half), anchor, anchor + step, cost)


def _clear(places: Places, drawing: Drawing) -> Places:
    corners = places.text.corners()
    places = places.take(((corners > drawing.corners[0] + 2) & (corners < drawing.corners[1])).all(axis=(1, 2)))
    places = places.take(~places.text.crossings(drawing.lines, CLEAR).any(axis=1))
    return places.take((drawing.gaps(places.text) > CLEAR).all(axis=1))


def _with_leaders(places: Places, drawing: Drawing, gap: float) -> Places:
    """Those whose text is beside no marker, with the cost of leaders that start `gap` from the anchor."""
    places = _clear(places, drawing)
    leaders = strokes(places.anchor + gap * strokes(places.anchor, places.tip).ahead, places.tip)
    beneath = boxes(places.anchor, (1, 0), (0, 0)).distances(drawing.markers) < gap - 1  # its own marker covers these
    passed = ((drawing.gaps(leaders) < -0.1) & ~beneath).sum(axis=1)
    free = (drawing.gaps(places.text) > APART + CLEAR).all(axis=1) & (passed < 3)
    crossed = leaders.crossings(drawing.lines, 0.5)
    parallel = abs(leaders.ahead @ strokes(drawing.lines[:, 0], drawing.lines[:, 1]).ahead.T) > 0.9
    cost = places.cost + LEADER + PASSING * passed + CROSSING * (crossed * (1 + 3 * parallel)).sum(axis=1)
    return places._replace(cost=cost).take(free)


def beside(at: Array, half: Array, drawing: Drawing) -> Places:
    """For a label of the marker `at`."""
    within = (abs(drawing.markers - at) < 2 * half + LENGTHS[-1] + 10).all(axis=1)
    drawing = drawing._replace(markers=drawing.markers[within], radii=drawing.radii[within])
    near = _clear(_around(at[None], half, [RADIUS + 2, RADIUS + 4]), drawing)
    lead = np.minimum(APART, 0.6 * np.linalg.norm(drawing.markers - at, axis=1)) - 1e-6
    own = (near.text.distances(drawing.markers) >= near.text.distances(at[None]) + lead).all(axis=1)
    between = strokes((near.anchor + near.tip) / 2, near.tip).crossings(drawing.lines).any(axis=1)
    near = near._replace(tip=near.anchor, cost=near.cost + 2 * LEADER * between).take(own)
    return joined(near, _with_leaders(_around(at[None], half, LENGTHS), drawing, RADIUS))


def along(start: Array, end: Array, half: Array, above: bool, drawing: Drawing) -> Places:
    """For a label of a rising line: parallel to it, near its start and on the given side, or else with a leader."""
    length = float(np.linalg.norm(end - start))
    ahead = (end - start) / max(length, 1e-12)
    feet = start + np.arange(4, length - 3, 4)[:, None] * ahead
    feet = feet[((feet > drawing.corners[0] + 3) & (feet < drawing.corners[1])).all(axis=1)]
    # Where another line or a marker comes near, a label could be taken for theirs.
    others = drawing.lines[abs(drawing.lines - [start, end]).max(axis=(1, 2)) > 1e-6]
    parallel = others[abs(strokes(others[:, 0], others[:, 1]).ahead @ ahead) > 0.999]
    sides = []
    for side in 1, -1:
        foot = feet[(np.linalg.norm(feet - start, axis=1) > half[0]) & (np.linalg.norm(feet - end, axis=1) > half[0])]
        lift = side * np.array([-ahead[1], ahead[0]])
        cost = np.linalg.norm(foot - start, axis=1) / 200 + (above != (side > 0))
        found = _clear(Places(boxes(foot + lift * (half[1] + CLEAR + 0.6), ahead, half), foot, foot, cost), drawing)
        beyond = found.text._replace(centre=found.text.centre + APART * lift)
        crowded = (drawing.gaps(found.text) < APART).any(axis=1)
        rivalled = beyond.crossings(parallel, CLEAR) | found.text.crossings(parallel, CLEAR + 0.55)
        sides.append(found._replace(cost=found.cost + crowded).take(~rivalled.any(axis=1)))
    if len(sides[0].cost) + len(sides[1].cost) > 40:
        return joined(*sides)
    anchors = feet[2 :: max(len(feet) // 10, 1)]
    return joined(*sides, _with_leaders(_around(anchors, half, [10, 18, 30, 45, 65]), drawing, 2))


def _clashes(places: Places, taken: Places) -> Mask:
    """Whether each of `places` touches the one place `taken`, with its text or its leader."""
    outline, leader = taken.text.outline(), np.stack([taken.anchor, taken.tip], axis=1)
    clash = places.text.crossings(outline, CLEAR).any(axis=1)
    leaders = np.stack([places.anchor, places.tip], axis=1)
    clash |= places.led & taken.text.crossings(leaders, CLEAR)[0]
    if taken.led[0]:
        clash |= places.text.crossings(leader, CLEAR)[:, 0]
        shaft = strokes(taken.anchor + RADIUS * strokes(taken.anchor, taken.tip).ahead, taken.tip)
        clash |= places.led & shaft.crossings(leaders, 2 * CLEAR)[0]
    return clash


def choose(labels: Sequence[Places]) -> list[Places | None]:
    """A place for each label that can have one. If some must go without, they are the later ones.

    A label may displace others, which then choose again. Each time that it chooses it becomes dearer to displace.
    """

    @functools.cache
    def clashes(k: int, other: int, place: int) -> Mask:
        return _clashes(labels[k], labels[other].take([place]))

    def costs(k: int, chosen: dict[int, int], prices: Array) -> Array:
        return sum((prices[j] * clashes(k, j, place) for j, place in chosen.items() if j != k), labels[k].cost)

    def total(chosen: dict[int, int]) -> float:
        return sum(labels[k].cost[place] - HOMELESS * (2 - k / len(labels)) for k, place in chosen.items())

    able = [k for k, one in enumerate(labels) if len(one.cost)]
    waiting, prices = deque(sorted(able, key=lambda k: len(labels[k].cost))), np.zeros(len(labels))
    chosen: dict[int, int] = {}
    best: dict[int, int] = {}
    for _ in range(TURNS * len(labels)):
        if not waiting:
            break
        k = waiting.popleft()
        place = int(costs(k, chosen, prices).argmin())
        displaced = [j for j in chosen if clashes(k, j, chosen[j])[place]]
        chosen = {j: its for j, its in chosen.items() if j not in displaced} | {k: place}
        waiting.extend(displaced)
        prices[k] += DISPLACING
        best = min(best, chosen, key=total)
    for k in able:  # others may have left a better place free
        if (cost := costs(k, best, np.full(len(labels), HOMELESS))).min() < HOMELESS:
            best[k] = int(cost.argmin())
    return [labels[k].take([best[k]]) if k in best else None for k in range(len(labels))]
