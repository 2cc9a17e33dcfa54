"""`bench`: a row for each probe."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from sassprobe.measure.bench import Bench, Measurement
from sassprobe.measure.generation import describe_extras
from sassprobe.report.common import printable, table
from sassprobe.sass.names import shorten


def measurement_object(measurement: Measurement) -> dict[str, Any]:
    latency, throughput = measurement.figures.get("latency"), measurement.figures.get("throughput")
    timings = [figure.timing for figure in measurement.figures.values()]
    return {
        "target": measurement.target,
        "kernel": measurement.subject.function.name,
        "arch": str(measurement.subject.function.arch),
        "instructions": dict(measurement.subject.work()),
        "latency_cycles": round(latency.timing.cycles, 2) if latency else None,
        "calls_per_clock_per_sm": round(1 / throughput.timing.cycles, 2) if throughput else None,
        "spread": round(max(timing.spread for timing in timings), 4) if timings else None,
        "clock_mhz": round(min(timing.clock_mhz for timing in timings)) if timings else None,
        "also_in_loop": {
            kind: figure.extras for kind, figure in sorted(measurement.figures.items())
        },
        "bound_by": (throughput and throughput.bound) or None,
        "refused": measurement.refusals,
        "skipped": not measurement.is_timeable,
    }


def content(bench: Bench) -> dict[str, Any]:
    measurements = list(map(measurement_object, bench.measurements))
    return {"device": asdict(bench.device), "tools": bench.report.tools, "results": measurements}


def title(bench: Bench) -> str:
    device, nvcc = bench.device, bench.report.tools.get("nvcc")
    return f"{device.name}: sm_{device.sm}, {device.sm_count} SMs; nvcc {nvcc}"


def render(bench: Bench) -> Iterator[str]:
    yield title(bench)
    yield ""
    rows = [
        [
            "probe",
            "SASS",
            "latency, cycles",
            "calls/clock/SM",
            "spread",
            "MHz",
            "bound by",
            "also in the loop, per call",
        ]
    ]
    refusals = []
    for measurement in bench.measurements:
        entry, name = (
            measurement_object(measurement),
            printable(shorten(measurement.subject.function.name, 40)),
        )
        work = measurement.subject.work().most_common()
        sass = " ".join(opcode if n == 1 else f"{n}x{opcode}" for opcode, n in work[:3])
        if len(work) > 3:
            sass += " ..."
        forms = {
            "latency_cycles": ".1f",
            "calls_per_clock_per_sm": ".1f",
            "spread": ".1%",
            "clock_mhz": "d",
        }
        figures = [
            "-" if entry[key] is None else format(entry[key], form) for key, form in forms.items()
        ]
        extras = {kind: describe_extras(held) for kind, held in entry["also_in_loop"].items()}
        also = [f"{kind}: {held}" for kind, held in extras.items() if held]
        is_same = len(also) == 2 and len(set(extras.values())) == 1
        held = extras["latency"] if is_same else "; ".join(also)
        rows.append([name, sass, *figures, (entry["bound_by"] or "").partition(" (")[0], held])
        for reason in dict.fromkeys(measurement.refusals.values()):
            kinds = " and ".join(
                kind for kind, refusal in measurement.refusals.items() if refusal == reason
            )
            refusals.append(
                printable(
                    f"{'REFUSED' if measurement.is_timeable else 'SKIP'} {name}, {kinds}: {reason}"
                )
            )
    yield from table(rows, right=(2, 3, 4, 5))
    yield from ["", *refusals] if refusals else ()
