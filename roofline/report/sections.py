"""The charts and tables of a sheet, under the headings of their studies."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from roofline.report.panels import Chart
from roofline.report.roof_charts import rooflines
from roofline.report.sheets import Sheet
from roofline.report.summary import Table

Exhibit = Chart | Table
Maker = Callable[[], Iterable[Exhibit]]
ROOFLINES = "Rooflines"


@dataclass
class Section:
    heading: str
    exhibits: list[Exhibit] = field(default_factory=list)
    workloads: set[str] = field(default_factory=set)  # those of its studies
    glossary: dict[str, str] = field(default_factory=dict)

    @property
    def terms(self) -> dict[str, str]:
        """Those of the glossary that no legend explains."""
        explained = {word.lower() for chart in charts([self]) for word in chart.meanings}
        return {word: meaning for word, meaning in self.glossary.items() if word.lower() not in explained}


def makers(sheet: Sheet) -> list[tuple[str, Maker]]:
    """What makes the rooflines, and then each exhibit that the sheet has the rows for, with the heading of each."""
    overlays = [call() for study, view in sheet.views.items() for call in view.calls(study.overlays)]
    found: list[tuple[str, Maker]] = [(ROOFLINES, functools.partial(rooflines, sheet, overlays))]
    return found + [(study.heading, call) for study, view in sheet.views.items() for call in view.calls(study.exhibits)]


def sections(sheet: Sheet) -> list[Section]:
    return arrange(sheet, ((heading, make()) for heading, make in makers(sheet)))


def arrange(sheet: Sheet, made: Iterable[tuple[str, Iterable[Exhibit]]]) -> list[Section]:
    """Exhibits under their headings. A section without any stays if its cases failed."""
    found = {ROOFLINES: Section(ROOFLINES)}
    for study in sheet.views:
        section = found.setdefault(study.heading, Section(study.heading))
        section.workloads |= {*study.columns}
        section.glossary |= study.glossary
    for heading, exhibits in made:
        found[heading].exhibits += exhibits
    failed = {*sheet.cases.workload[sheet.cases.status == "failed"]}
    return [section for section in found.values() if section.exhibits or section.workloads & failed]


def charts(found: Iterable[Section]) -> list[Chart]:
    return [exhibit for section in found for exhibit in section.exhibits if isinstance(exhibit, Chart)]
