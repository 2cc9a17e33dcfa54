"""What a profile needs every instruction for: lint's findings, and the main loop's cycles."""

from __future__ import annotations

import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from statistics import median_high, median_low

from sassprobe.analysis.body import Body
from sassprobe.analysis.cycles.prediction import LoopModel
from sassprobe.analysis.loops import Loop
from sassprobe.analysis.roles import tensor_work
from sassprobe.analysis.ssa import Site, Written
from sassprobe.compare.kinds import Regression, Tolerance
from sassprobe.compare.profile import Level, Profile
from sassprobe.errors import InputError
from sassprobe.isa.timing import Timing
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.registry import Severity, all_checks
from sassprobe.lint.review import review
from sassprobe.sass.effects import access_bytes
from sassprobe.sass.operands import Kind, is_predicate
from sassprobe.sass.operation import Operation

_MOVED = {"LDG": "loaded", "LDGSTS": "loaded", "STG": "stored", "LDS": "shared", "LDSM": "shared"}
_REAL = ("FFMA", "FADD", "FMUL", "DFMA", "DADD", "DMUL")
_UNCALIBRATED = "?"  # ends the digest of such timings
_WORK = ("tensor", "loaded", "stored", "shared", "real", "step")
# Remarks are there only where a source was compiled, so a binary could not be compared with it.


@cache
def timing_digest(timing: Timing) -> str:
    numbers = sorted((*timing.numbers.items(), *timing.pipes.items()))
    return f"{zlib.crc32(ascii(numbers).encode()):08x}" + (
        "" if timing.measured_on else _UNCALIBRATED
    )


def deepened(profile: Profile, body: Body) -> Profile:
    profile = replace(profile, level=Level.DEEP, instructions=body.code.size())
    if body.function.arch.number < 70:
        return profile
    code = Inspection(body)
    gated = (check for check in all_checks().values() if check.severity is not Severity.HINT)
    checks = (check for check in gated if check.name != "compiler-remark")
    findings = {check.name: total for check in checks if (total := review(check, code).total)}
    try:
        loop = _main_loop_figures(body, body.loops.main) if body.loops.main else {}
    except InputError:
        loop = {"unknown": 1}
    timing = timing_digest(body.function.timing) if loop else ""
    return replace(profile, findings=findings, loop=loop, timing=timing)


def _main_loop_figures(body: Body, loop: Loop) -> dict[str, float]:
    model = LoopModel(body, loop)
    found, work = model.predict(), Counter[str]()
    for executed in model.trace.executed:
        operation = executed.operation
        if operation.opcode.endswith("MMA"):
            work["tensor"] += tensor_work(operation.mnemonic)
        elif operation.opcode in _MOVED and not operation.never_runs:
            work[_MOVED[operation.opcode]] += access_bytes(operation.mnemonic)
        elif operation.opcode in _REAL:
            work["real"] += 1
    work["step"] = _counter_step(body, loop)
    return {"cycles": round(found.cycles), "warps": found.warps, **+work}


def _counter_step(body: Body, loop: Loop) -> int:
    """What an iteration adds to the counter that its last branch tests. 0 if that is not plain."""
    ssa = body.ssa

    def makers(site: Site, registers: list[int]) -> list[Site]:
        found = (ssa.before(site, register) for register in registers)
        return [d.site for d in found if isinstance(d, Written) and d.node in loop.nodes]

    def step_of(operation: Operation) -> int:
        constants = [int(o.value) % 2**32 for o in operation.sources if o.kind is Kind.INTEGER]
        is_add = "ADD" in operation.opcode and len(constants) == 1
        return min(constants[0], 2**32 - constants[0]) if is_add else 0

    pending = body.sites_at(loop.closing)[:1]
    for _ in range(4):  # the branch, perhaps a copy of its predicate, the test, the addition
        if steps := [step for site in pending if (step := step_of(ssa.operation(site.number)))]:
            return steps[0]
        tests = (s for s in pending if all(map(is_predicate, ssa.operation(s.number).writes or ())))
        pending = [m for s in tests for m in makers(s, list(ssa.operation(s.number).reads or ()))]
    return 0


def slowdown(old: Profile, new: Profile) -> float | None:
    """For the same work. Unrolling multiplies all measures of work alike; an edit, only some."""
    if "cycles" not in old.loop or "cycles" not in new.loop or old.timing != new.timing:
        return None
    ratios = {m: new.loop[m] / old.loop[m] for m in _WORK if old.loop.get(m) and new.loop.get(m)}
    if not ratios and any(measure in side.loop for measure in _WORK for side in (old, new)):
        return None  # they are different loops
    middle = [median(ratios.values()) for median in (median_low, median_high)] if ratios else [1]
    work = ratios.get("tensor") or min(middle, key=lambda ratio: max(ratio, 1 / ratio))
    before, after = (profile.loop["cycles"] / profile.loop["warps"] for profile in (old, new))
    return after / work / before


def cycles_text(old: Profile, new: Profile) -> str:
    if "cycles" not in old.loop or "cycles" not in new.loop:
        return ""
    before, after = old.loop, new.loop
    warps = " -> ".join(dict.fromkeys(f"{side['warps']:g}" for side in (before, after)))
    text = f"main loop {before['cycles']:,g} -> {after['cycles']:,g} cycles with {warps} warps"
    if (ratio := slowdown(old, new)) and abs(ratio - 1) >= 0.005:
        text += f": {ratio - 1:+.0%} for the same work"
    return text + (" (uncalibrated)" if new.timing.endswith(_UNCALIBRATED) else "")


def deep_regressions(old: Profile, new: Profile, tolerance: Tolerance) -> Iterator[Regression]:
    growth = max(1, new.instructions / max(1, old.instructions))  # as unrolling would bring
    risen = [
        f"{check} {old.findings.get(check, 0)} -> {count}"
        for check, count in new.findings.items()
        if count > round(old.findings.get(check, 0) * growth) + tolerance.lint
    ]
    if risen:
        yield Regression("lint", sum(new.findings.values()), f"lint finds {', '.join(risen)}")
    allowed = tolerance.cycles * (2 if new.timing.endswith(_UNCALIBRATED) else 1)
    if (ratio := slowdown(old, new)) and ratio > 1 + allowed:
        yield Regression("cycles", int(new.loop["cycles"]), cycles_text(old, new))
