"""What the page says of each device: its name and links, its leading cases, and what failed."""

import functools
import itertools
import re
import zlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from roofline.model.printing import plural, quantity
from roofline.report.page import cases
from roofline.report.page.cases import OWN, Row
from roofline.report.sections import Section
from roofline.report.sheets import Sheet
from roofline.report.style import COLOURS
from roofline.report.summary import highlighted

MOST_OWN = 20  # of the user's points in a summary


@dataclass
class Gap:
    """The cases that failed, or were skipped, for one reason."""

    reason: str
    rows: list[Row]

    @property
    def workloads(self) -> list[str]:
        return list(dict.fromkeys(row["workload"] for row in self.rows))


@dataclass
class Device:
    sheet: Sheet
    index: int
    key: str  # starts each of its links, and depends on no other device
    name: str
    colour: str = ""
    sections: Sequence[Section] = ()

    @functools.cached_property
    def rows(self) -> list[Row]:
        """Every case: the user's points, and then the workloads in the order of their studies."""
        return sorted(cases.rows(self.sheet, self.index), key=lambda row: self.place(row["workload"]))

    @functools.cached_property
    def _order(self) -> list[str]:
        return [OWN, *(name for study in self.sheet.views for name in study.columns)]

    def place(self, workload: str) -> int:
        return self._order.index(workload) if workload in self._order else len(self._order)

    @functools.cached_property
    def counts(self) -> Counter[str]:
        return Counter(row["status"] for row in self.rows) + Counter(above=sum(r.get("fault", 0) for r in self.rows))

    @property
    def is_used(self) -> bool:
        """A GPU that a machine lacks has only skipped cases."""
        return bool(self.sheet.roof or self.counts["measured"] or self.counts["failed"])

    def link(self, *headings: str) -> str:
        return "/".join([self.key, *map(slug, headings)])

    def gaps(self, status: str, workloads: Collection[str] | None = None) -> list[Gap]:
        """The commonest reason first. If `workloads` are given, each has gaps of its own."""
        found: dict[tuple[str, str], list[Row]] = {}
        for row in self.rows:
            if row["status"] == status and (workloads is None or row["workload"] in workloads):
                found.setdefault((row["reason"], row["workload"] if workloads else ""), []).append(row)
        return sorted((Gap(reason, rows) for (reason, _), rows in found.items()), key=lambda gap: -len(gap.rows))

    def failed(self, workloads: Collection[str] | None) -> int:
        return sum(len(gap.rows) for gap in self.gaps("failed", workloads))

    @functools.cached_property
    def highlights(self) -> dict[str, list[Row]]:
        """By workload, the cases that stand for it. One with failures is listed even if it has none."""
        by_name = {(row["workload"], row["parameters"]): row for row in self.rows}
        own = sorted((row for row in self.rows if row["workload"] == OWN), key=lambda row: row["rate"])
        found = {OWN: own[:MOST_OWN] if len(own) > MOST_OWN else self.rows[: len(own)]} if own else {}
        picked = highlighted(self.sheet)
        for workload in dict.fromkeys(row["workload"] for row in self.rows if row["status"] != "skipped"):
            if workload in picked and len(picked[workload]):
                found[workload] = [by_name[workload, name] for name in picked[workload]["parameters"]]
            elif self.failed([workload]):
                found[workload] = []
        return found

    @functools.cached_property
    def best(self) -> dict[str, Row | None]:
        """The fastest highlight of each workload, and of the user's points the one that takes longest."""
        return {
            workload: (min if workload == OWN else max)(rows, key=lambda row: row["rate"], default=None)
            for workload, rows in self.highlights.items()
        }

    def caveat(self, workload: str) -> str:
        """Says that a highlight may not be the case that it would have been."""
        rows = self.sheet.cases
        failed = rows[(rows.workload == workload) & (rows.status == "failed")]
        if failed.empty:
            return ""
        if not (best := self.best.get(workload)):
            return f"{plural(len(failed), 'case')} failed"
        shown, *sizes = (_size(name) for name in (best["parameters"], *failed.parameters))
        larger = f", up to size={max(sizes)}, so a smaller size is shown" if max(sizes) > shown > 0 else ""
        return f"{plural(len(failed), 'case')} failed{larger}"

    @property
    def judged_by(self) -> str:
        """Where the roof of its verdicts comes from."""
        sheet = self.sheet
        if sheet.roof is None:
            return "No roof was measured, so there are no verdicts."
        if sheet.roof_file:
            apart = " It was not measured with these cases." * bool(self.counts["measured"])
            return f"The roof comes from the file {sheet.roof_file}.{apart}"
        if borrowed := int((~sheet.cases.run[sheet.cases.status == "ok"].isin(sheet.roofs)).sum()):
            return f"The roof of {plural(borrowed, 'case')} comes from another run of this commit, as theirs had none."
        own = " Your kernels were timed apart from it." * bool(sheet.points)
        return f"Each stored case is judged against a roof measured in the same run.{own}"

    @functools.cached_property
    def facts(self) -> dict[str, str]:
        """What was measured, where and when."""
        found, versions = {"Machine": self.sheet.machine}, {}
        if self.sheet.runs:
            tried = {*self.sheet.cases.run[self.sheet.cases.status != "skipped"]}
            runs = [run for run in self.sheet.runs if run.path.stem in tried] or self.sheet.runs[-1:]
            header = runs[-1].header
            started = header["started"][:16].replace("T", " ") + " UTC" + ", a quick run" * bool(header.get("quick"))
            found |= {"Commit": header["commit"][:8], "Measured": started}
            found["Runs"] = f"{len(runs)}, the first on {runs[0].header['started'][:10]}" * (len(runs) > 1)
            versions = header["versions"]
        if roof := self.sheet.roof:
            plain = {
                key: value for key, value in roof.hardware.items() if value and isinstance(value, str | int | float)
            }
            if isinstance(memory := plain.get("memory"), int | float):
                plain["memory"] = quantity(memory, "B")
            found |= {
                "Hardware": ", ".join(f"{key.replace('_', ' ')} {value}" for key, value in plain.items()),
                "Roof from": ", ".join(filter(None, (self.sheet.roof_file, roof.source, roof.date[:10]))),
            }
            versions = {name.lower(): version for name, version in (roof.versions | versions).items()}
        found["Versions"] = ", ".join(f"{name} {version}" for name, version in versions.items())
        return {name: value for name, value in found.items() if value}


def describe(sheets: Sequence[Sheet]) -> list[Device]:
    titles, devices = Counter(sheet.title for sheet in sheets), list[Device]()
    for index, sheet in enumerate(sheets):
        name = re.sub(r" (?=threads?$)", "\N{NO-BREAK SPACE}", sheet.title) or OWN
        if titles[sheet.title] > 1:
            name += f" ({sheet.machine or index + 1})"
        key = slug("-".join(filter(None, (sheet.machine, sheet.device))) or "device")
        devices.append(Device(sheet, index, key + f"-{index}" * any(key == other.key for other in devices), name))
    for device, colour in zip([device for device in devices if device.is_used], itertools.cycle(COLOURS)):
        device.colour = colour
    return devices


def slug(text: str) -> str:
    """For a link. Texts that differ in more than case and spaces keep different ones."""
    plain = re.sub(r"[^\w.]+", "-", text.lower()).strip("-")
    return plain if plain == text.lower().replace(" ", "-") else f"{plain}-{zlib.crc32(ascii(text).encode()):x}"


def _size(parameters: str) -> int:
    return int(found[1]) if (found := re.search(r"(?:^|, )size=(\d+)", parameters)) else 0
