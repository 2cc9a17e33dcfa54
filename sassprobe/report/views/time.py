"""What `time` predicted, for people and for programs."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sassprobe._files import display_path
from sassprobe.commands.time import Line, TimedKernel
from sassprobe.measure.theory import UNITS
from sassprobe.report.common import identity_of, plural, printable, table
from sassprobe.sass.names import shorten
from sassprobe.timing.estimate import STALLS, Cost, Estimate

COLUMNS = ("time", "instructions", "stalls", "mostly", "sectors", "conflicts")
_BAR = 24
_MOST_LINES = 6
_LEAST_SHOWN = 0.05  # of the time, for a unit to get a bar


class Rate(NamedTuple):
    unit: str  # one of `peak --theory`
    amount: float  # operations or bytes
    per_second: float
    peak: float | None


def rates_of(estimate: Estimate) -> list[Rate]:
    counts = {"memory": estimate.total.dram_bytes, **estimate.operations}
    peaks, seconds = estimate.target.model.peaks, estimate.microseconds / 1e6
    return [Rate(u, count, count / seconds, peaks[u].per_second) for u, count in counts.items()]


def short(count: float) -> str:
    """As in 16.8M."""
    for size, prefix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "K")):
        if count >= 0.9995 * size:
            return (
                f"{count / size:.3g}{prefix}"
                if count < 999 * size
                else f"{count / size:.0f}{prefix}"
            )
    return f"{count:.0f}"


def title(timed: TimedKernel) -> str:
    head, estimate = f"{shorten(timed.function.name, 90)}  {timed.function.arch}", timed.estimate
    if estimate is None:
        return f"{head}  {timed.device}: the time is not known: {timed.error}"
    problem = f"  {estimate.problem}" if estimate.problem else ""
    caveat = "" if estimate.is_calibrated else " (uncalibrated)"
    return f"{head}  {timed.device}{problem}: {estimate.microseconds:,.1f} microseconds{caveat}"


def shown_loads(estimate: Estimate) -> dict[str, float]:
    loads = sorted(estimate.loads.items(), key=lambda pair: -pair[1])
    return {unit: share for unit, share in loads if share >= _LEAST_SHOWN}


def _rate_text(rate: Rate) -> str:
    share = f", {rate.per_second / rate.peak:.0%} of the peak" if rate.peak else ""
    if rate.unit == "memory":
        return f"DRAM: {short(rate.amount)} bytes, {rate.per_second / 1e9:,.0f} GB/s{share}"
    return f"{UNITS[rate.unit]}: {short(rate.amount)} operations, {short(rate.per_second)}/s{share}"


def figures(estimate: Estimate) -> Iterator[str]:
    occupancy, cost = estimate.occupancy, estimate.total
    yield (
        f"launch: {plural(occupancy.blocks, 'block')} of {estimate.geometry.block}, in "
        f"{occupancy.waves:,.2f} waves; {estimate.sampled_blocks:,} emulated"
    )
    is_small = occupancy.resident_blocks < occupancy.most_blocks
    yield (
        f"occupancy: {occupancy.resident_warps} of {occupancy.most_warps} warps, in "
        f"{plural(occupancy.resident_blocks, 'block')}; limited by "
        f"{'the grid' if is_small else occupancy.limit}"
    )
    yield from map(_rate_text, rates_of(estimate))
    yield (
        f"L1: {short(cost.load_sectors)} sectors loaded, {short(cost.store_sectors)} stored; "
        f"L2: {short(cost.l2_bytes)} bytes"
    )
    if cost.wavefronts:
        yield (
            f"shared memory: {short(cost.wavefronts)} wavefronts, "
            f"{short(cost.conflicts)} of them for bank conflicts"
        )
    stalls = sorted(zip(cost.stalls, STALLS, strict=True), reverse=True)
    reasons = ", ".join(f"{reason} {share:.0%}" for share, reason in stalls if share >= 0.05)
    yield f"{short(cost.instructions)} instructions executed; stalls: {reasons}"


def place_of(line: Line) -> str:
    if line.source is None:
        return f"{line.address:#06x}"
    return f"{os.path.basename(line.source.file)}:{line.source.line}"


def cells(cost: Cost, whole: Cost) -> tuple[str, ...]:
    """Under COLUMNS."""
    sectors, stalled = cost.load_sectors + cost.store_sectors, sum(cost.stalls)
    return (
        f"{cost.microseconds / whole.microseconds:.0%}",
        short(cost.instructions),
        f"{stalled:.0%}",
        STALLS[cost.stalls.index(max(cost.stalls))] if stalled >= 0.005 else "",
        short(sectors) if sectors else "",
        short(cost.conflicts) if cost.conflicts >= 0.5 else "",
    )


def _costliest(lines: Sequence[Line], whole: Cost) -> Iterator[str]:
    def weight(line: Line) -> float:
        assert line.cost
        return max(line.cost.microseconds / whole.microseconds, sum(line.cost.stalls))

    chosen = sorted((line for line in lines if line.cost), key=weight, reverse=True)[:_MOST_LINES]
    rows = [
        (*cells(line.cost, whole), place_of(line), line.text[:60])
        for line in lines
        if line.cost and line in chosen and weight(line) >= 0.01
    ]
    yield from table([(*COLUMNS, "", ""), *rows], right=[0, 1, 2, 4, 5])


def render(kernels: Sequence[TimedKernel]) -> Iterator[str]:
    for timed in kernels:
        yield printable(title(timed))
        if estimate := timed.estimate:
            bars = [
                (unit, ("#" * round(_BAR * share)).ljust(_BAR, "."), f"{share:.0%}")
                for unit, share in shown_loads(estimate).items()
            ]
            yield f"  bound by {estimate.bound_text}"
            yield from (f"    {row}" for row in table(bars, right=[2]))
            yield from (f"  {line}" for line in figures(estimate))
            yield from (printable(f"    {row}") for row in _costliest(timed.lines, estimate.total))
        yield ""
    yield from closing_notes(kernels)


def closing_notes(kernels: Sequence[TimedKernel]) -> Iterator[str]:
    rough = {one.device for one in kernels if one.estimate and not one.estimate.is_calibrated}
    for device in sorted(rough):
        yield (
            f"Uncalibrated: {device}. Its clock, caches and peaks are from NVIDIA's tables, and "
            "the rest was measured on an H100."
        )


def _counts(cost: Cost) -> dict[str, Any]:
    return {
        "instructions_executed": round(cost.instructions),
        "global_load_sectors": round(cost.load_sectors),
        "global_store_sectors": round(cost.store_sectors),
        "shared_wavefronts": round(cost.wavefronts),
        "bank_conflicts": round(cost.conflicts),
        "l2_bytes": round(cost.l2_bytes),
        "dram_bytes": round(cost.dram_bytes),
        "stalls": {name: round(share, 4) for name, share in zip(STALLS, cost.stalls, strict=True)},
    }


def launch_object(timed: TimedKernel) -> dict[str, Any]:
    function, estimate = timed.function, timed.estimate
    head = {"target": timed.target, **identity_of(function), "arch": str(function.arch)}
    if estimate is None:
        unknown = {"microseconds": None, "bound": None, "error": timed.error}
        return {**head, "device": timed.device, **unknown}
    geometry = estimate.geometry
    return {
        **head,
        "device": timed.device,
        "problem": estimate.problem or None,
        "microseconds": round(estimate.microseconds, 2),
        "bound": estimate.bound,
        "calibrated": estimate.is_calibrated,
        "grid": geometry.grid,
        "block": geometry.block,
        "shared": geometry.shared,
        "cluster": geometry.cluster,
        "sampled_blocks": estimate.sampled_blocks,
        "occupancy": estimate.occupancy._asdict(),
        "loads": {unit: round(share, 3) for unit, share in estimate.loads.items()},
        "rates": {
            unit: {"count": round(count), "per_second": round(per_second), "peak": peak}
            for unit, count, per_second, peak in rates_of(estimate)
        },
        **_counts(estimate.total),
        "lines": [
            {
                "source": line.source and f"{display_path(line.source.file)}:{line.source.line}",
                "text": line.text,
                "address": line.address,
                "microseconds": round(line.cost.microseconds, 3),
                **_counts(line.cost),
            }
            for line in timed.lines
            if line.cost
        ],
    }
