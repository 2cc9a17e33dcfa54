"""`explain`: what some PTX becomes on each arch."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sassprobe.binary.containers import Image
from sassprobe.binary.scan import Demand, scan
from sassprobe.catalogue.snippet import BODY_LINE, Snippet, work_out
from sassprobe.errors import InputError
from sassprobe.isa.arch import Arch, ArchSet
from sassprobe.isa.opcodes import EVERYTHING, group
from sassprobe.loading.selection import Selection
from sassprobe.loading.survey import as_it_is, survey
from sassprobe.probe.harness import CONVENTION, INTERCHANGEABLE, STACK_POINTER, converged
from sassprobe.sass.function import Code
from sassprobe.sass.instruction import Instruction
from sassprobe.toolkit.compile import compile_source
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.nvcc import CompileError
from sassprobe.toolkit.process import in_parallel, scratch

_PATH = Path("/snippet.ptx")
_ERROR = re.compile(r"(?:error|fatal)\s*: (?!Ptx assembly aborted)(.*)")
_ABOUT_ARCH = re.compile(r"\.target|\bsm_\d+")
_PASSING, _ESCORT = group("passing"), group("escort") | CONVENTION
_LONGEST_NATIVE = 4  # instructions for each line of PTX


@dataclass
class Outcome:
    archs: list[Arch]
    instructions: Sequence[Instruction] = ()
    unsupported: str = ""
    subroutines: dict[str, int] = field(default_factory=dict)  # each with its length
    is_emulated: bool = False


@dataclass
class Explanation:
    snippet: Snippet
    outcomes: list[Outcome]

    @property
    def supported(self) -> list[Arch]:
        return sorted(arch for each in self.outcomes if not each.unsupported for arch in each.archs)


def _assemble(snippet: Snippet, arch: Arch, toolkit: Toolkit) -> bytes | list[str]:
    """The cubin, or ptxas's errors."""
    text = snippet.as_ptx(toolkit.compiler.ptx_version, str(arch))
    try:
        return compile_source(toolkit, _PATH, arch, ["-rdc=true"], text).cubin
    except CompileError as error:
        return [" ".join(e.split()) for e in _ERROR.findall(error.diagnostics)] or [str(error)]


def explain(text: str, requested: ArchSet | None, toolkit: Toolkit) -> Explanation:
    known = toolkit.compiler.archs
    archs = (requested or ArchSet.starting_at(Arch(0))).expand(known)
    if not archs:
        raise InputError(f"nvcc {toolkit.compiler.nvcc} knows no arch in {requested}")

    def complaint(snippet: Snippet) -> str | None:
        errors = _assemble(snippet, max(a for a in known if a.is_main), toolkit)
        return (
            next((e for e in errors if not _ABOUT_ARCH.search(e)), None)
            if isinstance(errors, list)
            else None
        )

    snippet = work_out(text, complaint)
    built = dict(
        zip(
            archs,
            in_parallel(lambda a: _assemble(snippet, a, toolkit), archs, toolkit.jobs),
            strict=True,
        )
    )
    for arch in (a for a in archs if a.number >= 90 and isinstance(built[a], list)):
        if isinstance(cubin := _assemble(snippet, Arch(arch.number, "a"), toolkit), bytes):
            if requested:
                built[arch] = [f"it needs sm_{arch.number}a"]
            else:
                built[Arch(arch.number, "a")] = cubin
    outcomes = {a: Outcome([a], unsupported=e[0]) for a, e in built.items() if isinstance(e, list)}
    images = [Image.of_cubin(cubin) for cubin in built.values() if isinstance(cubin, bytes)]
    waves = scan(images, toolkit, Demand(), exact=True)
    for image, functions, error in (scanned for wave in waves for scanned in wave):
        if error:
            raise error
        (own,) = (function for function in functions if function.symbol == "snippet")
        helpers = {f.symbol: f.code.size() for f in functions if f is not own}
        work = _without_setup(converged(own.code), snippet)
        called = {c: helpers[c] for i in work for c in i.callees if c in helpers}
        outcomes[image.arch] = Outcome([image.arch], work, subroutines=called)
    return Explanation(
        snippet, _grouped([outcomes[arch] for arch in sorted(outcomes)], len(snippet.lines))
    )


def _without_setup(listing: Sequence[Instruction], snippet: Snippet) -> list[Instruction]:
    uses_local = ".local" in str(snippet)

    def is_setup(instruction: Instruction) -> bool:
        is_ours = instruction.source is None or instruction.source.line != BODY_LINE
        loads_descriptor = instruction.opcode in group("constant_loads") and "c[0x0]" in str(
            instruction
        )
        return (
            instruction.mnemonic.is_move
            or instruction.predicate == "!PT"
            or (instruction.opcode == "BRA" and not instruction.is_predicated)
            or (not uses_local and STACK_POINTER.search(str(instruction)) is not None)
            or instruction.opcode in ("RET", "BMOV")
            or loads_descriptor
            or (is_ours and instruction.opcode in _PASSING | CONVENTION)
        )

    return [instruction for instruction in listing if not is_setup(instruction)]


def _grouped(outcomes: Sequence[Outcome], lines: int) -> list[Outcome]:
    def length(outcome: Outcome) -> int:
        return sum(i.opcode not in _ESCORT and i.opcode[0] != "U" for i in outcome.instructions)

    shortest = min((length(each) for each in outcomes if not each.unsupported), default=0)
    groups: dict[object, Outcome] = {}
    for each in outcomes:
        # Long in itself, or beside an arch that has a native instruction.
        is_long = length(each) > _LONGEST_NATIVE * lines or length(each) >= 3 * shortest > 0
        each.is_emulated = is_long or bool(each.subroutines)
        each.unsupported = re.sub(r"\.target 'sm_\w+'", "these archs", each.unsupported)
        key = each.unsupported, tuple(sorted(str(i.mnemonic) for i in each.instructions))
        if key in groups:
            groups[key].archs += each.archs
        else:
            groups[key] = each
    return list(groups.values())


def as_probe(explanation: Explanation, toolkit: Toolkit) -> str:
    """A probe whose rules are drafted from its own compilation, so that they hold as written."""
    snippet, archs = explanation.snippet, explanation.supported
    if not archs:
        raise InputError("no arch supports this PTX, so there is no probe to write")
    name = "probe_" + re.sub(r"\W+", "_", snippet.lines[-1][1])
    function = snippet.as_cuda(name)
    rules: dict[str, list[Arch]] = {}
    with scratch() as folder:
        (folder / "probe.cu").write_text(function + "\n")
        selection = Selection.parse([folder / "probe.cu"], list(map(str, archs)))
        found, report = survey(selection, Demand(EVERYTHING), as_it_is, toolkit)
        for loaded in found:
            for rule in _rules(loaded.function.code):
                rules.setdefault(rule, []).append(loaded.function.arch)
    if bad := report.bad:
        raise InputError(f"this PTX does not work as inline assembly: {bad[0].message}")
    lines = [
        f"// sass: arch {', '.join(map(str, archs))}",
        "",
        f"// Drafted with CUDA {toolkit.compiler.nvcc.version}.",
    ]
    for rule, own in rules.items():
        condition = "" if own == archs else f" on {', '.join(map(str, own))}"
        lines.append(f"// sass: {rule}{condition}")
    return "\n".join([*lines, function])


def _rules(code: Code) -> list[str]:
    instructions, live = (
        code.select(EVERYTHING),
        [i for i in converged(code) if i.predicate != "!PT"],
    )
    work = [i for i in live if not i.mnemonic.is_move and i.opcode not in CONVENTION]
    telling = [i for i in work if i.opcode not in INTERCHANGEABLE] or work
    # One mnemonic can match another's pattern, so only an opcode's sole form is spelt in full.
    forms = {i.opcode: {j.mnemonic for j in telling if j.opcode == i.opcode} for i in telling}
    counts = Counter(str(i.mnemonic) if len(forms[i.opcode]) == 1 else i.opcode for i in telling)
    # A rule also counts moves, fillers and a diverged warp's copy, which come and go.
    moved = {i.opcode for i in instructions if i not in work}
    rules = [
        f"expect {pattern} {'>=' if pattern.partition('.')[0] in moved else '=='} {count}"
        for pattern, count in counts.most_common(4)
    ]
    is_short = len(work) <= _LONGEST_NATIVE and rules
    return rules if is_short else [*rules, f"limit instructions <= {len(instructions) * 5 // 4}"]
