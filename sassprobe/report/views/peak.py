"""`peak`: bars of measured against theoretical rates, and what makes up each gap."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from sassprobe.measure.peak import Peaks, Row
from sassprobe.measure.theory import UNITS, Peak
from sassprobe.report.common import table

_BAR = 20


def tera(per_second: float | None, unit: str) -> str:
    if not per_second:
        return "unknown" if per_second is None else "none"
    return f"{per_second / 1e12:.2f} TB/s" if unit == "memory" else f"{per_second / 1e12:.1f}"


def gap(row: Row) -> str:
    """The share of the peak, as instruction rate times clock."""
    measured, theory = row.measured, row.theory
    if measured is None:
        return (
            "not measured: no probe has a native instruction for it here"
            if theory.per_second
            else ""
        )
    if measured.per_clock is None:
        return ""
    if row.rate_share is None or row.clock_share is None:
        return f"{measured.per_clock:.0f} per clock per SM at {measured.clock_mhz:.0f} MHz"
    return (
        f"rate {row.rate_share:.1%} ({measured.per_clock:.1f} of {theory.per_clock:g}) x "
        f"clock {row.clock_share:.1%} ({measured.clock_mhz:.0f} of {theory.clock_mhz:.0f} MHz)"
    )


def title(peaks: Peaks) -> str:
    if peaks.device is None:
        assert peaks.model
        return f"{peaks.model.name}: sm_{peaks.model.sm}, {peaks.model.sm_count} SMs"
    device, known = (
        peaks.device,
        f"theory for {peaks.model.name}" if peaks.model else "theory unknown",
    )
    return (
        f"{device.name}: sm_{device.sm}, {device.sm_count} SMs, up to {device.clock_mhz:.0f} MHz; "
        f"{known}"
    )


def remarks(peaks: Peaks) -> Iterator[str]:
    """The usual ways to get a peak wrong, where they apply to this GPU."""
    yield (
        "Dense figures, a multiply-add counting 2. Those published with sparsity are twice as high."
    )
    clocks = {
        row.theory.clock_mhz for row in peaks.rows if row.theory.clock_mhz and row.theory.per_clock
    }
    highest = max([*clocks, peaks.device.clock_mhz if peaks.device else 0])
    if clocks and highest > min(clocks) * 1.005:
        units = dict.fromkeys(
            UNITS[r.theory.unit] for r in peaks.rows if r.theory.clock_mhz == min(clocks)
        )
        yield (
            f"The published peaks of {', '.join(units)} assume {min(clocks):.0f} MHz. "
            f"Taking the highest clock, {highest:.0f} MHz, makes them "
            f"{highest / min(clocks) - 1:.1%} too high."
        )
    slower = [
        r.rate_share for r in peaks.rows if r.measured and "mma.sync" in r.measured.instruction
    ]
    if (share := min(filter(None, slower), default=1)) < 0.8:
        yield (
            f"mma.sync, which WMMA compiles to, issues at {share:.0%} of this GPU's tensor rate; "
            "only wgmma (Hopper) or tcgen05 (Blackwell) reaches the rest."
        )
    if any((row.clock_share or 1) < 0.97 for row in peaks.rows):
        yield "A clock under 100% is the GPU slowing down to stay within its power limit."


def render(peaks: Peaks) -> Iterator[str]:
    yield title(peaks)
    yield ""
    if peaks.device is None:
        rows = [["unit", "T ops/s", "per clock per SM", "MHz"]]
        for theory in (row.theory for row in peaks.rows):
            rate = tera(theory.per_second, theory.unit)
            rows.append([UNITS[theory.unit], rate, *factors(theory)])
        yield from table(rows, right=(1, 2, 3))
    else:
        header = ["unit", "instruction", "T ops/s", "theory", "", "", "the gap"]
        yield from table([header, *map(measured_row, peaks.rows)], right=(2, 3, 5))
    yield ""
    yield from remarks(peaks)
    yield from footnotes(peaks)


def factors(theory: Peak) -> list[str]:
    return [f"{value:g}" if value else "" for value in (theory.per_clock, theory.clock_mhz)]


def footnotes(peaks: Peaks) -> Iterator[str]:
    if peaks.device is None and peaks.model:
        yield from dict.fromkeys(
            f"Note: {r.theory.note}" for r in peaks.rows if r.theory.note and r.theory.per_second
        )
        yield from (f"Source: {source}" for source in peaks.model.sources)


def measured_row(row: Row) -> list[str]:
    unit, measured, share = row.theory.unit, row.measured, row.share
    filled = min(_BAR, round(_BAR * (share or 0)))
    return [
        UNITS[unit],
        measured.instruction if measured else "",
        tera(measured.per_second, unit) if measured else "",
        tera(row.theory.per_second, unit),
        "#" * filled + "." * (_BAR - filled) if share else "",
        f"{share:.0%}" if share else "",
        gap(row),
    ]


def content(peaks: Peaks) -> dict[str, Any]:
    return {
        "model": peaks.model.name if peaks.model else None,
        "device": asdict(peaks.device) if peaks.device else None,
        "tools": peaks.report.tools,
        "peaks": [
            {
                "unit": row.theory.unit,
                "theory": {
                    key: value for key, value in asdict(row.theory).items() if key != "unit"
                },
                "measured": asdict(row.measured) if row.measured else None,
                "share": row.share,
                "rate_share": row.rate_share,
                "clock_share": row.clock_share,
            }
            for row in peaks.rows
        ],
        "remarks": list(remarks(peaks)),
        "sources": peaks.model.sources if peaks.model else (),
    }
