"""The charts and tables of a sheet, under the headings of their studies."""

from collections.abc import Iterable
from dataclasses import dataclass

from roofline.report.panels import Chart
from roofline.report.roof_charts import rooflines
from roofline.report.sheets import Sheet
from roofline.report.summary import Table

Exhibit = Chart | Table


@dataclass
class Section:
    heading: str
    exhibits: list[Exhibit]


def sections(sheet: Sheet) -> list[Section]:
    """The rooflines, and then each exhibit that the sheet has the rows for."""
    overlays = [overlay for study, view in sheet.views.items() for overlay in view.call(study.overlays)]
    found: dict[str, list[Exhibit]] = {"Rooflines": list(rooflines(sheet, overlays))}
    for study, view in sheet.views.items():
        for exhibits in view.call(study.exhibits):
            found.setdefault(study.heading, []).extend(exhibits)
    return [Section(heading, exhibits) for heading, exhibits in found.items() if exhibits]


def charts(found: Iterable[Section]) -> list[Chart]:
    return [exhibit for section in found for exhibit in section.exhibits if isinstance(exhibit, Chart)]
