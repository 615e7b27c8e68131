"""The roofline.json of the Empirical Roofline Toolkit (ERT) as a roof."""

import re
from datetime import UTC, datetime
from typing import Any

from roofline.model import Ceiling, Roof

# What a peak's label may call its precision. One that names none is float64.
SPELLINGS = {
    "float64": "fp64|dp|double",
    "float32": "fp32|sp|single",
    "float16": "fp16|hp|half",
    "bfloat16": "bf16",
    "tf32": "tf32",
}


def parse(measured: dict[str, Any]) -> Roof:
    """ERT's giga is decimal."""
    ceilings = [Ceiling("ERT", level.strip().upper(), float(rate) * 1e9) for level, rate in measured["gbytes"]["data"]]
    remarks = ["ERT records no cache sizes, so points are judged against DRAM"]
    for label, rate in measured["gflops"]["data"]:
        if peak := _peak(label, float(rate) * 1e9):
            ceilings.append(peak)
        else:
            remarks.append(f"the peak {label!r} is left out")
    # ERT moves an entry up from the two parts only if they agree on it.
    details = measured["gflops"].get("metadata", {}) | measured["gbytes"].get("metadata", {})
    details |= measured.get("metadata", {})
    host, stamp = details.get("HOSTNAME", ""), details.get("TIMESTAMP_DB")
    return Roof.over(
        ceilings,
        name=str(host[0] if isinstance(host, list) else host),
        device=_device(details.get("CONFIG", details)),
        source=f"ERT {details.get('ERT_VERSION', '')}".strip(),
        date=datetime.fromtimestamp(float(stamp), UTC).isoformat(timespec="seconds") if stamp else "",
        remarks=tuple(remarks),
    )


def _peak(label: str, rate: float) -> Ceiling | None:
    """The rest of a label such as "FP64 No-FMA" becomes the ceiling's form: "ERT (No-FMA)"."""
    words = [word for word in re.split(r"[\s_()]+", label) if word and not re.match("gflop", word, re.IGNORECASE)]
    named = {w: name for w in words for name, form in SPELLINGS.items() if re.fullmatch(form, w, re.IGNORECASE)}
    rest = " ".join(word for word in words if word not in named)
    if not named and re.search(r"(fp|int)\d|tensor", rest, re.IGNORECASE):
        return None
    return Ceiling(f"ERT ({rest})" if rest else "ERT", next(iter(named.values()), "float64"), rate)


def _device(config: dict[str, Any]) -> str | None:
    """ERT_GPU stands for CUDA or HIP alone. SYCL always picks a GPU, and OpenCL runs on either kind."""
    chosen = {key for key, value in config.items() if "true" in str(value).lower()}
    if chosen & {"ERT_GPU", "ERT_CUDA", "ERT_HIP", "ERT_SYCL"}:
        return "gpu"
    return "cpu" if "ERT_GPU" in config and "ERT_OCL" not in chosen else None
