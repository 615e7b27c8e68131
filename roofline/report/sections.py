"""The charts and tables of a sheet, under the headings of their studies."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from roofline.report.panels import Chart
from roofline.report.roof_charts import rooflines
from roofline.report.sheets import Sheet
from roofline.report.summary import Table

Exhibit = Chart | Table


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


def sections(sheet: Sheet) -> list[Section]:
    """The rooflines, and then each exhibit that the sheet has the rows for. A section whose cases failed stays."""
    overlays = [overlay for study, view in sheet.views.items() for overlay in view.call(study.overlays)]
    found = {"Rooflines": Section("Rooflines", list(rooflines(sheet, overlays)))}
    for study, view in sheet.views.items():
        section = found.setdefault(study.heading, Section(study.heading))
        section.exhibits += [exhibit for exhibits in view.call(study.exhibits) for exhibit in exhibits]
        section.workloads |= {*study.columns}
        section.glossary |= study.glossary
    failed = {*sheet.cases.workload[sheet.cases.status == "failed"]}
    return [section for section in found.values() if section.exhibits or section.workloads & failed]


def charts(found: Iterable[Section]) -> list[Chart]:
    return [exhibit for section in found for exhibit in section.exhibits if isinstance(exhibit, Chart)]
