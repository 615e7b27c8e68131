"""Points from the CSV of Nsight Compute, `ncu --csv`: its raw page, or its details page with names or labels."""

import csv
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from roofline.model import Point
from roofline.tables.numbers import readings

INSTRUCTIONS = [kind + operation for kind in "fdh" for operation in ("add", "mul", "fma")]
INSTRUCTION = "smsp__sass_thread_inst_executed_op_{}_pred_on.sum"
TENSOR = "sm__ops_path_tensor_src_{}.sum"
DURATION, CYCLES, FREQUENCY = (
    "gpu__time_duration.sum",
    "smsp__cycles_elapsed.avg",
    "smsp__cycles_elapsed.avg.per_second",
)
READ, WRITTEN, MOVED = "dram__bytes_read.sum", "dram__bytes_write.sum", "dram__bytes.sum"
PER_CYCLE, PER_SECOND = ".per_cycle_elapsed", ".per_second"
LABELS = {
    "duration": DURATION,
    "elapsed cycles": CYCLES,
    "sm frequency": FREQUENCY,
    "dram bandwidth": MOVED + PER_SECOND,
} | {
    f"predicated-on {name} thread instructions executed per cycle": INSTRUCTION.format(name) + PER_CYCLE
    for name in INSTRUCTIONS
}
DTYPES = {"f": "float32", "d": "float64", "h": "float16", "fp64": "float64", "fp16": "float16", "bf16": "bfloat16"}
PREFIXES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}
SECONDS = {"": 1, "m": 1e-3, "u": 1e-6, "µ": 1e-6, "n": 1e-9}
HALF_SHARE = 4  # how many times half-precision instructions must outnumber the others to be taken for arithmetic

_WANTED = re.compile(
    r"(gpu__time_duration\.sum|smsp__(cycles_elapsed\.avg|inst_executed\.sum)"
    r"|dram__(bytes(_read|_write)?|sectors_(read|write))\.sum"
    r"|smsp__sass_thread_inst_executed_op_[fdh](add|mul|fma)_pred_on\.sum|sm__ops_path_tensor_\w+\.sum)"
    r"(\.per_second|\.per_cycle_elapsed)?"
)
_HEADER = re.compile(
    r'(?im)^(?=.*\bProcess ID\b)(?=.*\b(?:Kernel|Function) Name\b)(?:.*[,;\t|])?[ "]*ID[ "]*(?:[,;\t|]|$)'
)


@dataclass
class Launch:
    name: str
    shape: str  # its grid and block
    cells: dict[str, tuple[str, str, int]] = field(default_factory=dict)  # by metric: the value, its unit and its line
    metrics: dict[str, float] = field(default_factory=dict)  # in bytes, seconds, cycles and instructions

    @property
    def seconds(self) -> float | None:
        if DURATION not in self.metrics and self.metrics.get(FREQUENCY) and CYCLES in self.metrics:
            return self.metrics[CYCLES] / self.metrics[FREQUENCY]
        return self.metrics.get(DURATION)

    def total(self, metric: str) -> float | None:
        """From the count itself, or from a rate."""
        metrics, seconds = self.metrics, self.seconds
        cycles = metrics.get(CYCLES) or (seconds or 0) * metrics.get(FREQUENCY, 0)
        for suffix, factor in ("", 1), (PER_SECOND, seconds), (PER_CYCLE, cycles):
            if metric + suffix in metrics and factor:
                return metrics[metric + suffix] * factor
        return None

    @property
    def bytes(self) -> float | None:
        for names, size in (
            ((READ, WRITTEN), 1),
            ((MOVED,), 1),
            (("dram__sectors_read.sum", "dram__sectors_write.sum"), 32),
        ):
            if len(parts := [part for name in names if (part := self.total(name)) is not None]) == len(names):
                return round(size * sum(parts))
        return None

    @property
    def instructions(self) -> dict[str, float]:
        return {name: n for name in INSTRUCTIONS if (n := self.total(INSTRUCTION.format(name))) is not None}

    @property
    def tensor_flops(self) -> dict[str, float]:
        """By precision. Nsight gives each total, and also its parts by instruction, accumulator and sparsity."""
        found: dict[str, dict[tuple[bool, ...], float]] = defaultdict(lambda: defaultdict(float))
        for metric in {name.partition(".")[0] for name in self.metrics}:
            if source := re.fullmatch(r"sm__ops_path_tensor_.*?src_(fp\d+|bf16|tf32).*", metric):
                detail = tuple(part in metric for part in ("_op_", "_dst_", "_sparsity_"))
                found[DTYPES.get(source[1], source[1])][detail] += self.total(metric + ".sum") or 0
        return {dtype: max(sums.values()) for dtype, sums in found.items()}

    @property
    def flops(self) -> Counter[str]:
        """By precision. The compiler also sets registers with half-precision FMAs, so a few of those do not count."""
        counts, flops = self.instructions, Counter[str]()
        halves = sum(n for name, n in counts.items() if name[0] == "h")
        real = halves > HALF_SHARE * (sum(counts.values()) - halves) and not any(self.tensor_flops.values())
        for name, count in counts.items():
            flops[DTYPES[name[0]]] += round(count * (1 + name.endswith("fma")) * (2 * real if name[0] == "h" else 1))
        flops.update({dtype: round(count) for dtype, count in self.tensor_flops.items()})
        return +flops

    def lacks(self) -> list[str]:
        """The metrics without which it is no point. One whole precision is enough, unless it shows no flops."""
        absent = [name for name in INSTRUCTIONS if name not in self.instructions]
        kinds = {name[0] for name in self.instructions} | (set() if self.flops else {"f", "d"})
        return [
            *[DURATION] * (self.seconds is None),
            *(name for name in (READ, WRITTEN) if self.bytes is None and self.total(name) is None),
            *(INSTRUCTION.format(name) for name in absent if name[0] in kinds),
        ]


def recognises(text: str) -> bool:
    return bool(_HEADER.search(text)) or bool(re.search(r"^==(PROF|ERROR)==", text, re.MULTILINE))


def parse(text: str, source: str) -> list[Point]:
    """A point for each kernel. Launches of one kernel with the same grid and flops give one, at their median."""
    groups: dict[tuple[str, str, str], list[Launch]] = defaultdict(list)
    for launch in launches(text, source):
        if lacking := launch.lacks():
            raise ValueError(
                f"{source} lacks metrics for {launch.name}; profile again with `ncu --csv --page raw --set roofline`,"
                f" or add `--metrics {','.join(lacking)}`"
                + ". On the details page, `--print-details all` shows the roofline's metrics"
                * ("Metric Name" in text)
            )
        if launch.flops or launch.bytes:
            groups[launch.name, launch.shape, f"{launch.flops.total():.2g}"].append(launch)
    if not groups:
        raise ValueError(f"no kernel in {source} has flops or bytes")
    names, seen, points = Counter(name for name, *_ in groups), Counter[str](), []
    for (name, *_), group in groups.items():
        seen[name] += 1
        try:
            points.append(_point(f"{name} ({seen[name]})" if names[name] > 1 else name, group))
        except ValueError as error:
            raise ValueError(f"{source}: {error}") from None
    return points


def _point(name: str, group: list[Launch]) -> Point:
    first, samples = group[0], tuple(launch.seconds or 0 for launch in group)
    seconds, unseen = statistics.median(samples), [] if first.tensor_flops else ["tensor cores"]
    unseen += [DTYPES[kind] for kind in "fdh" if kind + "fma" not in first.instructions]
    return Point(
        name,
        statistics.median(launch.flops.total() for launch in group),
        statistics.median(launch.bytes or 0 for launch in group),
        seconds,
        dtype=next((dtype for dtype, _ in first.flops.most_common(1) if not dtype.startswith("fp")), None),
        device="gpu",
        remarks=(f"Nsight Compute's file has no metrics for flops of {' or '.join(unseen)}",) if unseen else (),
        samples=samples if len(group) > 1 else (),
    )


def launches(text: str, source: str) -> list[Launch]:
    found: dict[tuple[int, str, str], Launch] = {}
    units: dict[str, str] = {}
    for table, line, row in _rows(text, source):
        if not row["id"]:
            units = row
            continue
        key = table, row["process id"], row["id"]
        if key not in found:
            name = _short(row.get("kernel name") or row.get("function name", ""))
            found[key] = Launch(name, row.get("grid size", "") + row.get("block size", ""))
        if "metric name" in row:
            cells = {_metric(row): (row.get("metric value", ""), row.get("metric unit", ""))}
        else:
            cells = {column: (value, units.get(column, "")) for column, value in row.items()}
        for metric, (value, unit) in cells.items():
            metric = metric.replace("sm__sass", "smsp__sass").replace("sm__cycles", "smsp__cycles")
            if _WANTED.fullmatch(metric) and value.lower().strip("(!) ") not in ("", "n/a", "nan"):
                found[key].cells.setdefault(metric, (value, unit, line))
    if not found:
        said = re.search(r"^==(?:ERROR|WARNING)== (?!Note)(.*)", text, re.MULTILINE)
        raise ValueError(
            f"{source} has no table of kernels from `ncu --csv`" + (f"; ncu said: {said[1]}" if said else "")
        )
    mark = _decimal_mark(text, list(found.values()))
    for launch in found.values():
        for metric, (value, unit, line) in launch.cells.items():
            launch.metrics[metric] = _number(value, mark, f"{source}, line {line}: {metric}") * _scale(unit, source)
    return list(found.values())


def _rows(text: str, source: str) -> Iterator[tuple[int, int, dict[str, str]]]:
    """The number of each row's table and line, and its cells. The program's output and ncu's log are passed over."""
    table, separator, header = 0, ",", list[str]()
    for number, line in enumerate(text.splitlines(), 1):
        if is_header := _HEADER.match(line):
            table, separator = table + 1, max(",;\t|", key=line.count)
        try:
            cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
        except csv.Error as error:
            raise ValueError(f"{source}, line {number}: {error}") from None
        row = dict(zip(header, cells, strict=False))
        if is_header:
            header = [cell.lower() for cell in cells]
        elif any(cells) and re.fullmatch(r"(\d+(\.0)?)?", row.get("id", "?")) and "process id" in row:
            if "metric value" in row or len(cells) >= len(header):
                yield table, number, row
            elif line.startswith('"'):
                raise ValueError(f"{source}, line {number}: the row is cut short")


def _metric(row: dict[str, str]) -> str:
    """The name of the metric in a row of the details page, which may give its label."""
    label, unit, item = (row.get(column, "").lower() for column in ("metric name", "metric unit", "body item label"))
    if label == "tensor operations per cycle" and (path := re.search(r"\((.*src:.*)\)", item)):
        return f"sm__ops_path_tensor_{re.sub('[: ]', '_', path[1])}.sum{PER_CYCLE}"
    if label == "memory throughput" and "byte" in unit:
        return MOVED + PER_SECOND
    if label.startswith("predicated-on h") and item:  # the chart repeats these labels for twice the values
        return ""
    return LABELS.get(label, label)


def _short(name: str) -> str:
    """Without a C++ kernel's return type and parameters, and a template's arguments if they are long."""
    name = re.sub(r"(?<=[\w>])\([^()]*(\([^()]*\)[^()]*)*\)$", "", name.removeprefix("void "))
    return name if len(name) <= 48 else re.sub(r"(?<=\w)<.*>", "<…>", name)


def _decimal_mark(text: str, found: list[Launch]) -> str | None:
    """Numbers follow the locale of ncu's host. The metrics settle it, or else any other number of the file."""
    values = [value for launch in found for value, _, _ in launch.cells.values()]
    for cells in values, re.findall(r'"(\d[\d.,]*\d)"(?![,;]"?[A-Z(])', text):
        if marks := {mark for cell in {*cells} if len(reading := readings(cell)) == 1 for mark in reading}:
            return marks.pop() if len(marks) == 1 else None
    return None


def _number(value: str, mark: str | None, where: str) -> float:
    found = readings(value)
    if not found or min(found.values()) < 0:
        raise ValueError(f"{where} must be a number that is not negative, not {value!r}")
    if len({*found.values()}) > 1 and mark is None:
        raise ValueError(f"{where} {value!r} could be {found['.']:g} or {found[',']:g}; run ncu with LC_ALL=C")
    return found.get(mark or ".", next(iter(found.values())))


def _scale(unit: str, source: str) -> float:
    """What turns a value into bytes, seconds, cycles or instructions, or ratios of those."""
    scale = 1.0
    for part, power in zip(unit.lower().split("/"), (1, -1), strict=False):
        if found := re.fullmatch(r"([muµn]?)s(?:econd)?", part):
            scale *= SECONDS[found[1]] ** power
        elif found := re.fullmatch(r"([kmgtp]?)(?:byte|hz|cycle|inst|thread|sector|)", part):
            scale *= PREFIXES[found[1]] ** power
        else:
            raise ValueError(f"{source} has the unknown unit {unit!r}; profile with `--print-units base`")
    return scale
