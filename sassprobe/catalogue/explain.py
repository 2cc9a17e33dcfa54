"""`explain`: what some PTX becomes on each arch."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from sassprobe.binary.containers import Image
from sassprobe.binary.scan import Demand, scan
from sassprobe.catalogue.assembling import Refusal, assemble, complaint, specific_form
from sassprobe.catalogue.snippet import BODY_LINE, Snippet, work_out
from sassprobe.errors import InputError
from sassprobe.isa.arch import Arch, ArchSet
from sassprobe.isa.opcodes import EVERYTHING, group
from sassprobe.loading.survey import as_it_is, survey
from sassprobe.probe.harness import CONVENTION, INTERCHANGEABLE, STACK_POINTER, converged
from sassprobe.sass.function import Code
from sassprobe.sass.instruction import Instruction
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit
from sassprobe.toolkit.nvcc import Compiled
from sassprobe.toolkit.process import in_parallel, scratch

_PASSING, _ESCORT = group("passing"), group("escort") | CONVENTION
_LONGEST_NATIVE = 4  # instructions for each line of PTX


@dataclass
class Outcome:
    archs: list[Arch]
    instructions: Sequence[Instruction] = ()
    unsupported: str = ""
    subroutines: dict[str, int] = field(default_factory=dict)  # each with its length
    is_emulated: bool = False
    remarks: Sequence[str] = ()
    error: str = ""  # ptxas failed, and did not say that the arch lacks anything

    @property
    def is_assembled(self) -> bool:
        return not (self.unsupported or self.error)


@dataclass
class Explanation:
    snippet: Snippet
    outcomes: list[Outcome]

    @property
    def supported(self) -> list[Arch]:
        return sorted(
            arch for outcome in self.outcomes if outcome.is_assembled for arch in outcome.archs
        )

    @property
    def exit_code(self) -> int:
        if any(outcome.error for outcome in self.outcomes):
            return 2
        return 0 if self.supported else 1


def explain(text: str, requested: ArchSet | None, toolkit: Toolkit) -> Explanation:
    known = toolkit.compiler.archs
    archs = (requested or ArchSet.starting_at(Arch(0))).expand(known)
    if not archs:
        raise InputError(f"{toolkit.compiler} knows no arch in {requested}")

    snippet = work_out(text, lambda candidate: complaint(candidate, toolkit))
    answers = in_parallel(lambda arch: assemble(snippet, arch, toolkit), archs, toolkit.jobs)
    built = dict(zip(archs, answers, strict=True))
    for arch, answer in list(built.items()):
        specific = specific_form(arch)
        if not (specific and isinstance(answer, Refusal) and answer.lacks):
            continue
        if isinstance(compiled := assemble(snippet, specific, toolkit), Compiled):
            if requested:
                built[arch] = Refusal(lacks=f"it needs {specific}")
            else:
                built[specific] = compiled
    outcomes = {
        a: _refused(a, answer) for a, answer in built.items() if isinstance(answer, Refusal)
    }
    images = {
        Image.of_cubin(result.cubin): result
        for result in built.values()
        if isinstance(result, Compiled)
    }
    waves = scan(list(images), toolkit, Demand(), exact=True)
    for image, functions, error in (scanned for wave in waves for scanned in wave):
        if error:
            raise error
        (snippet_function,) = (function for function in functions if function.symbol == "snippet")
        helpers = {f.symbol: f.code.size() for f in functions if f is not snippet_function}
        work = _without_setup(converged(snippet_function.code), snippet)
        called = {c: helpers[c] for i in work for c in i.callees if c in helpers}
        # Its remarks are mostly about our wrapper, but they do say why an instruction is gone.
        remarks = [] if work else [text for _, text in images[image].notes]
        outcomes[image.arch] = Outcome([image.arch], work, subroutines=called, remarks=remarks)
    return Explanation(
        snippet, _grouped([outcomes[arch] for arch in sorted(outcomes)], len(snippet.lines))
    )


def _refused(arch: Arch, refusal: Refusal) -> Outcome:
    if refusal.lacks:
        return Outcome([arch], unsupported=refusal.lacks)
    return Outcome([arch], error=refusal.fault)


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

    shortest = min((length(outcome) for outcome in outcomes if outcome.is_assembled), default=0)
    groups: dict[object, Outcome] = {}
    for outcome in outcomes:
        # Long in itself, or beside an arch that has a native instruction.
        is_long = length(outcome) > _LONGEST_NATIVE * lines or length(outcome) >= 3 * shortest > 0
        outcome.is_emulated = is_long or bool(outcome.subroutines)
        outcome.unsupported = re.sub(r"\.target 'sm_\w+'", "these archs", outcome.unsupported)
        mnemonics = tuple(sorted(str(i.mnemonic) for i in outcome.instructions))
        key = outcome.unsupported, outcome.error, mnemonics
        if key in groups:
            groups[key].archs += outcome.archs
        else:
            groups[key] = outcome
    return list(groups.values())


def as_probe(explanation: Explanation, toolkit: Toolkit) -> str:
    """A probe whose rules are drafted from its own compilation, so that they hold as written."""
    snippet, archs = explanation.snippet, explanation.supported
    for outcome in explanation.outcomes:
        if outcome.error:
            raise InputError(f"on {' '.join(map(str, outcome.archs))}: {outcome.error}")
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
        f"// Drafted with CUDA {toolkit.compiler.tool.version}.",
    ]
    for rule, rule_archs in rules.items():
        condition = "" if rule_archs == archs else f" on {', '.join(map(str, rule_archs))}"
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
