"""A device's limits as users meet them: something that judges points, and prints."""

from roofline.model.limits import Limits
from roofline.model.point import Point
from roofline.model.verdict import Verdict, judge


class Roof(Limits):
    def verdict(self, point: Point) -> Verdict:
        """Which roof binds `point`, its share of that roof, and why it is not faster."""
        return judge(self, point)
