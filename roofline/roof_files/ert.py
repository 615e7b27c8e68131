"""The roofline.json of the Empirical Roofline Toolkit (ERT) as a roof."""

import re
from datetime import UTC, datetime
from typing import Any

from roofline.model import Ceiling, Roof


def parse(measured: dict[str, Any]) -> Roof:
    """ERT's giga is decimal, and a peak that names no precision is float64."""
    ceilings = [Ceiling("ERT", level.strip().upper(), float(rate) * 1e9) for level, rate in measured["gbytes"]["data"]]
    remarks = ["ERT records no cache sizes, so points are judged against DRAM"]
    for label, rate in measured["gflops"]["data"]:
        bits = found[1] if (found := re.search(r"FP(\d+)", label, re.IGNORECASE)) else "64"
        if bits in ("32", "64"):
            ceilings.append(Ceiling("ERT", f"float{bits}", float(rate) * 1e9))
        else:
            remarks.append(f"the peak {label!r} is left out")
    metadata = measured.get("metadata", {})
    details = measured["gbytes"].get("metadata", {}) | metadata
    host, stamp = details.get("HOSTNAME", ""), details.get("TIMESTAMP_DB")
    on_gpu = str(metadata.get("CONFIG", {}).get("ERT_GPU", "")).lower()
    return Roof.over(
        ceilings,
        name=str(host[0] if isinstance(host, list) else host),
        device="gpu" if "true" in on_gpu else "cpu" if "false" in on_gpu else None,
        source=f"ERT {metadata.get('ERT_VERSION', '')}".strip(),
        date=datetime.fromtimestamp(float(stamp), UTC).isoformat(timespec="seconds") if stamp else "",
        remarks=tuple(remarks),
    )
