"""The textbook costs of SciPy's signal processing, in the form of `formulas`, with SciPy's parameters."""

import math
from collections import Counter
from typing import Any

import numpy as np

from roofline.counting.formulas import Steps, phantom, size


def recurrence(result: Any, b: Any, a: Any, x: Any, *args: Any, **options: Any) -> Steps:
    terms = size(b) + size(a) - 1
    return {"scale": size(x) * terms, "add": size(x) * (terms - 1)}


def sections(result: Any, sos: Any, x: Any, *args: Any, **options: Any) -> Steps:
    return {"scale": 5 * size(x) * len(sos), "add": 4 * size(x) * len(sos)}


def detrend(result: Any, data: Any, axis: int = -1, type: Any = "linear", *args: Any, **options: Any) -> Steps:
    """A sum and a subtraction; for a line, also a product with the time in each."""
    if type not in ("linear", "l", "constant", "c"):
        raise NotImplementedError("with a trend of its own")
    return {"add": 2 * size(data), "fma": 2 * size(data) * type.startswith("l")}


def _real_transforms(count: int, length: int) -> float:
    return 2.5 * count * length * math.log2(max(length, 1))


def power_spectra(overlap: int) -> Any:
    """Each segment is detrended, tapered, transformed, squared and scaled. They share 1/`overlap` by default."""

    def formula(result: Any, x: Any, fs: Any = 1, window: Any = "", *args: Any, **options: Any) -> Steps:
        names = ("nperseg", "noverlap", "nfft", "detrend", "return_onesided", "scaling", "axis")
        given = {key: one for key, one in (dict(zip(names, args, strict=False)) | options).items() if one is not None}
        if np.iscomplexobj(x) or not given.get("return_onesided", True):
            raise NotImplementedError("of a two-sided spectrum")
        samples = np.shape(x)[given.get("axis", -1)]
        length = min(samples, given.get("nperseg", 256 if isinstance(window, str | tuple) else len(window)))
        shared, padded = given.get("noverlap", length // overlap), given.get("nfft", length)
        count = size(x) // max(samples, 1) * ((samples - shared) // max(length - shared, 1))
        trend, bins = given.get("detrend", "constant"), count * (padded // 2 + 1)
        steps = Counter(detrend(None, phantom(count, length), type=trend) if trend else {})
        steps.update({"scale": count * length + 3 * bins, "add": bins})
        return {**steps, "fft": _real_transforms(count, padded)}

    return formula


def resample(result: Any, x: Any, num: int, t: Any = None, axis: int = 0, *args: Any, **options: Any) -> Steps:
    if "freq" in (*args[1:], options.get("domain")):
        raise NotImplementedError("of a spectrum")
    samples = np.shape(x)[axis]
    count = size(x) // max(samples, 1) * (1 + np.iscomplexobj(x))
    return {"fft": _real_transforms(count, samples) + _real_transforms(count, num)}


def polyphase(result: Any, h: Any, x: Any, up: int = 1, *args: Any, **options: Any) -> Steps:
    """Of the taps, only each `up`th meets a sample."""
    return dict.fromkeys(("scale", "add"), size(result) * size(h) / up)


def resample_poly(result: Any, x: Any, up: int, down: int, axis: int = 0, window: Any = "", *a: Any, **o: Any) -> Steps:
    common = math.gcd(int(up), int(down))
    up, down = int(up) // common, int(down) // common
    taps = window if isinstance(window, list | np.ndarray) else phantom(20 * max(up, down) + 1)
    return {} if up == down else polyphase(result, taps, x, up)


def decimate(
    result: Any, x: Any, q: int, n: Any = None, ftype: Any = "iir", axis: int = -1, zero_phase: bool = True
) -> Steps:
    if ftype == "fir":
        return polyphase(result, phantom((20 * q if n is None else n) + 1), x)
    if ftype != "iir":
        raise NotImplementedError("with a filter of its own")
    return sections(result, range(math.ceil((n or 8) / 2) * (1 + bool(zero_phase))), x)


def savitzky_golay(result: Any, x: Any, window_length: int, *args: Any, **options: Any) -> Steps:
    return {"fma": size(x) * window_length}


def running_mean(result: Any, input: Any, *args: Any, **options: Any) -> Steps:
    """One sample enters the sum, and one leaves."""
    return {"add": 2 * size(input), "quotient": size(input)}


def box_mean(result: Any, input: Any, *args: Any, axes: Any = None, **options: Any) -> Steps:
    widths = args[0] if args else options.get("size", 3)
    passes = np.count_nonzero(np.broadcast_to(widths, np.ndim(input) if axes is None else np.size(axes)) > 1)
    return running_mean(result, phantom(int(passes), size(input)))
