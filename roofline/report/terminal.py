"""What the commands print about results: a screenful, however many cases there are."""

import re
from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from roofline.hardware.machine import this_hardware
from roofline.model import NOISY, PRECISIONS, Point, Roof, Verdict, quantity
from roofline.model.printing import duration, percent, plural, times
from roofline.report import summary
from roofline.report.sheets import Sheet
from roofline.report.style import number, shortened
from roofline.report.summary import Table, say
from roofline.runner import machines, units
from roofline.runner.judging import judge

MOST_POINTS, MOST_REASONS, MOST_NOTES = 40, 5, 10
REASON_LETTERS = 200
SHARE = "share of\nits roof", "note"


def local(sheets: Sequence[Sheet]) -> list[Sheet]:
    """Those of this machine, or of the only one."""
    if len({sheet.machine for sheet in sheets}) < 2:
        return list(sheets)
    here = this_hardware().known.items()
    recorded = ((sheet, machines.record(sheet.runs[-1]).hardware.known) for sheet in sheets if sheet.runs)
    return [sheet for sheet, known in recorded if known and known.items() <= here]


def conclude(sheets: Sequence[Sheet], notes: Iterable[str]) -> None:
    """What matters most comes last: each local device's roofs with the leading cases, and then the failures."""
    _warn_of([*notes, *summary.undrawn(sheets)])
    shown = [sheet for sheet in local(sheets) if sheet.measured]
    for sheet in shown:
        if (table := _best_cases(sheet)).rows:
            table.show()
            say("")
    for sheet in shown:
        header = sheet.runs[-1].header
        say(f"{sheet.title}, at commit {header['commit'][:8]}" + ", a quick run" * bool(header.get("quick")), bold=True)
        say(*_roofs(sheet.roof))
        for workload, rows in summary.leading(sheet).items():
            if len(rows):
                say("")
                _leading_cases(workload, rows, sheet.roof).show()
        say("")
    say(*_tally(shown))
    say(*failures(sheets), stderr=True)


def warn(sheets: Sequence[Sheet], notes: Iterable[str]) -> None:
    """Say on standard error what the figures leave out."""
    _warn_of([*notes, *summary.undrawn(sheets)])
    if skipped := sum((sheet.cases.status == "skipped").sum() for sheet in local(sheets)):
        say(f"Skipped: {plural(skipped, 'case')}, which `roofline report` lists with the reasons", stderr=True)
    say(*failures(sheets), stderr=True)


def _warn_of(notes: Sequence[str]) -> None:
    more = [f"... and {len(notes) - MOST_NOTES:,} more notes, which are in the report"] * (len(notes) > MOST_NOTES)
    say(*notes[:MOST_NOTES], *more, stderr=True)


def failures(sheets: Sequence[Sheet]) -> Iterator[str]:
    """Those of this machine by reason, the commonest first, and a count for each other machine."""
    near = {sheet.machine for sheet in local(sheets)}
    yield from dict.fromkeys(warning for sheet in sheets if sheet.machine in near for warning in sheet.warnings)
    for machine in sorted({sheet.machine for sheet in sheets}, key=lambda name: (name in near, name)):
        rows = pd.concat([sheet.cases[sheet.cases.status == "failed"] for sheet in sheets if sheet.machine == machine])
        if len(rows):
            yield f"{plural(len(rows), 'case')} failed on {machine}" + ":" * (machine in near)
        groups = sorted(rows.groupby(rows.reason.fillna(""), sort=False), key=lambda group: -len(group[1]))
        for reason, same in groups[:MOST_REASONS] if machine in near else ():
            others = f" and {len(same) - 1:,} more" * (len(same) > 1)
            yield f"  {same.workload.iloc[0]} ({same.parameters.iloc[0]}){others}: {_brief(reason)}"
        if machine in near and (rest := sum(len(same) for _, same in groups[MOST_REASONS:])):
            yield f"  and {rest:,} for other reasons, which the report gives"


def _brief(reason: object) -> str:
    return shortened(" ".join(str(reason).split()), REASON_LETTERS)


def _tally(sheets: Sequence[Sheet]) -> Iterator[str]:
    """The numbers of cases on the devices that were measured, and the workloads of which none could run."""
    if not sheets:
        return
    rows = pd.concat([sheet.cases for sheet in sheets])
    counts = rows.status.value_counts()
    absent = rows[(rows.status == "skipped").groupby(rows.workload).transform("all")].drop_duplicates("workload")
    for reason, same in list(absent.groupby("reason", sort=False))[:MOST_REASONS]:
        yield f"Not run: {', '.join(same.workload)} ({_brief(reason)})"
    skipped = f", {counts['skipped']:,} skipped (the report says why)" if "skipped" in counts else ""
    yield f"{plural(counts['ok'], 'case')} measured, {counts.get('failed', 0):,} failed{skipped}"


def _roofs(roof: Roof | None) -> list[str]:
    if roof is None:
        return ["No roofs were measured"]
    bandwidths = (f"{level} {quantity(rate, 'B/s')}" for level, rate in reversed(roof.bandwidth.items()))
    peaks = [f"{dtype} {quantity(rate, 'FLOP/s')}" for dtype, rate in roof.peak.items() if dtype in PRECISIONS]
    return [f"Bandwidth roofs: {', '.join(bandwidths)}", *[f"Peak roofs: {', '.join(peaks)}"] * bool(peaks)]


def _keys(parameters: str) -> dict[str, str]:
    """The heading of a table names the device."""
    pairs = (pair.partition("=") for pair in re.split(r", (?=\w+=)", parameters) if pair)
    return {key: value for key, _, value in pairs if key != "device"}


def _share(point: Point, verdict: Verdict | None) -> list[str]:
    """The cells of `SHARE`."""
    doubt = "above roof" if verdict and verdict.fault else "noisy" if point.spread > NOISY else ""
    return [f"{percent(verdict.share)} of {verdict.roof}" if verdict else "no roof", doubt]


def _rate(row: pd.Series) -> str:
    return quantity(row["unit_rate"], units.SYMBOLS.get(row["work_unit"], "/s")).replace(" /", "/")


def _leading_cases(workload: str, rows: pd.DataFrame, roof: Roof | None) -> Table:
    """With a column for each key, and the unit of work in the headings."""
    if rows["work_unit"].nunique() > 1:
        return _cases(workload, [row for _, row in rows.iterrows()])
    keys, unit = pd.DataFrame(map(_keys, rows["parameters"])).fillna(""), rows["work_unit"].iloc[0]
    columns = [*keys, f"{unit}\nper second", f"time per\n{units.singular(unit)}", "GB/s", *SHARE]
    cells = [
        [
            *case,
            _rate(row),
            duration(row["unit_seconds"]),
            number(row["bandwidth"] / 1e9),
            *_share(row.point, row.verdict),
        ]
        for case, (_, row) in zip(keys.to_numpy(), rows.iterrows(), strict=True)
    ]
    return Table(workload, _own_roofs(rows, roof), columns, cells)


def _own_roofs(rows: pd.DataFrame, roof: Roof | None) -> str:
    """Explains shares that are not those of the device's roofs."""
    usual = roof.bandwidth if roof else {}
    bound = [verdict for verdict in rows["verdict"] if verdict and verdict.roof in usual]
    if all(abs(verdict.limit / usual[verdict.roof] - 1) < 0.1 for verdict in bound):
        return ""
    limits = dict.fromkeys(quantity(end(verdict.limit for verdict in bound), "B/s") for end in (min, max))
    return f"A case's roof is for its threads, working set and mix: here {' to '.join(limits)}"


def _best_cases(sheet: Sheet) -> Table:
    return _cases(f"{sheet.title}: the best case of each workload, at its largest size", summary.best(sheet))


def _cases(heading: str, rows: Iterable[pd.Series]) -> Table:
    cells = [
        [
            " ".join([row["workload"], *map("=".join, _keys(row["parameters"]).items())]),
            _rate(row),
            duration(row["unit_seconds"]),
            units.singular(row["work_unit"]),
            *_share(row["point"], row["verdict"]),
        ]
        for row in rows
    ]
    return Table(heading, "", ["case", "rate", "time", "per", *SHARE], cells)


def _causes(verdict: Verdict) -> str:
    """Without a profile nearly all is unexplained, which the gain says already."""
    causes = (cause for cause in verdict.causes if verdict.point.profile or cause.kind != "unexplained")
    return ", ".join(f"{cause.kind} {times(cause.gain)}" for cause in causes)


def show_points(sheet: Sheet) -> None:
    """The user's points with their verdicts, or of very many those that take longest."""
    points = summary.longest(sheet.points, MOST_POINTS)
    heading, caption = f"Your kernels: {plural(len(sheet.points), 'point')}", ""
    if len(points) < len(sheet.points):
        share = percent(sum(point.seconds for point in points) / sum(point.seconds for point in sheet.points))
        heading += f", of which these {MOST_POINTS} take longest ({share} of the time)"
        caption = summary.EXPORT_ALL
    cells, remarks = [], dict[str, list[str]]()
    for point in points:
        verdict = judge(sheet.roof, point)
        rates = (number(rate / 1e9) for rate in (point.bandwidth, point.performance))
        cells.append([shortened(point.name, 60), duration(point.seconds), *rates, *_share(point, verdict)])
        cells[-1] += [times(verdict.gain), _causes(verdict)] if verdict and not verdict.fault else ["", ""]
        for remark in filter(None, (verdict.fault, *verdict.remarks) if verdict else ()):
            remarks.setdefault(remark, []).append(shortened(point.name))
    columns = ["kernel", "time\nper call", "GB/s", "GFLOP/s", *SHARE, "most\ngain", "causes"]
    Table(heading, caption, columns, cells).show()
    for remark, names in list(remarks.items())[:MOST_NOTES]:
        whom = "All" if len(names) == len(points) > 1 else names[0] + f" and {len(names) - 1} more" * (len(names) > 1)
        say(f"{whom}: {remark}")
    say(*[f"... and {len(remarks) - MOST_NOTES} more remarks, which are in the report"] * (len(remarks) > MOST_NOTES))
