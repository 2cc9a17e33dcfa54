"""The check: gates in, a report out."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sassprobe._files import display_path
from sassprobe.binary.scan import Demand
from sassprobe.compare.baseline import Observed, compare
from sassprobe.compare.baseline_file import Baseline
from sassprobe.compare.profile import profile_demand, profile_of
from sassprobe.errors import SassprobeError
from sassprobe.gate.config import Config, Gate
from sassprobe.gate.waivers import apply_waivers
from sassprobe.isa.arch import Arch
from sassprobe.isa.opcodes import union
from sassprobe.load import coverage
from sassprobe.load.loader import Loaded, Loader, Progress, Request, no_progress
from sassprobe.load.targets import TargetFile, expand, takes_in
from sassprobe.measure.gpu_steps import GpuSteps
from sassprobe.probe.directives import Directive
from sassprobe.results import ERROR, FAIL, INPUT, PASS, SKIPPED, Report, Result
from sassprobe.rules.evaluate import evaluate, unseen_callees
from sassprobe.rules.grammar import Rule
from sassprobe.sass.function import Function
from sassprobe.sass.names import KernelFilter
from sassprobe.toolkit.discover import Toolkit


@dataclass(frozen=True)
class Plan:
    gates: Sequence[Gate]
    config: Config = field(default_factory=Config)
    kernels: KernelFilter = field(default_factory=KernelFilter)  # narrows every gate
    baseline: Baseline | None = None
    records: bool = False  # whether it is a baseline that is being written
    directives: bool = True
    gpu: str = "auto"
    gpu_lines: frozenset[int] | None = None  # if set, only the GPU steps on these lines
    exact: bool = False
    is_whole_project: bool = False
    archs_were_narrowed: bool = False

    @property
    def takes_profiles(self) -> bool:
        return self.records or self.baseline is not None


def rule_demand(rules: Sequence[Rule]) -> Demand:
    return Demand(union(rule.opcodes for rule in rules), any(r.metric == "spills" for r in rules))


def judge(
    rule: Rule, function: Function, label: str, is_checked: Callable[[str], bool] = lambda _: False
) -> Result:
    """`is_checked` says whether another function is held to the same rule."""
    result = Result(label, rule.text, SKIPPED, function=function, claim=rule)
    try:
        if unmet := rule.conditions.unmet(function.arch, function.cuda):
            result.message, result.applies = unmet, False
            return result
        verdict = evaluate(rule, function)
    except SassprobeError as error:
        result.status, result.message = ERROR, str(error)
        return result
    result.status, result.found = PASS if verdict.holds else FAIL, verdict.found
    result.message = verdict.vacuous or verdict.caution
    if function.callees and verdict.holds:
        result.message = result.message or unseen_callees(rule, function, is_checked)
    return result


class Check:
    """One run of a plan with one toolkit."""

    def __init__(self, plan: Plan, toolkit: Toolkit, progress: Progress = no_progress) -> None:
        self.report = Report()
        self.observations: list[Observed] = []
        self._plan, self._toolkit, self._progress = plan, toolkit, progress
        self._gates: dict[Request, list[Gate]] = {}
        self._targets: list[tuple[Gate, str, list[Request]]] = []
        self._gpu_steps = GpuSteps(toolkit, self.report, plan.gpu, progress)

    def run(self) -> Report:
        plan, report = self._plan, self.report
        self._make_requests()
        demand = rule_demand([rule for gate in plan.gates for rule in gate.rules])
        if plan.takes_profiles:
            demand |= profile_demand()
        loader = Loader(self._toolkit, report, plan.exact, plan.config.opcodes, self._progress)
        for loaded in loader.load(list(self._gates), demand):
            self._gpu_steps.meet(loaded)
            if loaded.is_selected and plan.kernels.matches(loaded.function.symbol):
                self._examine(loaded)
        self._gpu_steps.run()
        self._check_coverage()
        if plan.baseline is not None:
            tolerance, requests = plan.config.tolerance, list(self._gates)
            report.results += compare(
                plan.baseline, self.observations, requests, tolerance, self._expects
            )
        return report

    def _make_requests(self) -> None:
        """Gates that read a file in the same way share one reading of it."""
        plan = self._plan
        requests: dict[object, Request] = {}
        for gate in plan.gates:
            only_probes = not gate.rules and not plan.takes_profiles
            for target in gate.targets:
                label = target.label if isinstance(target, TargetFile) else display_path(target)
                try:
                    files = (
                        [target] if isinstance(target, TargetFile) else expand(target, only_probes)
                    )
                except SassprobeError as error:
                    self.report.results.append(Result.of_error(label, error))
                    continue
                own = []
                for file in files:
                    key = file.data or os.path.realpath(file.path), gate.archs, gate.flags
                    request = requests.setdefault(key, Request(file, gate.archs, flags=gate.flags))
                    if gate not in self._gates.setdefault(request, []):
                        self._gates[request].append(gate)
                    own.append(request)
                self._targets.append((gate, label, own))
        for request, gates in self._gates.items():
            request.only_probes = not plan.takes_profiles and not any(gate.rules for gate in gates)
            request.reads_directives = plan.directives
            if plan.kernels:
                request.kernels = plan.kernels
            elif all(gate.kernels for gate in gates):
                request.kernels = KernelFilter(
                    glob for gate in gates for glob in gate.kernels.globs
                )

    def _examine(self, loaded: Loaded) -> None:
        request, function = loaded.request, loaded.function
        gates = [gate for gate in self._gates[request] if gate.selects(function.symbol)]
        directives = (
            loaded.probe.directives if loaded.probe and gates and self._plan.directives else ()
        )
        results = [self._follow(directive, loaded) for directive in directives]
        for gate in gates:

            def is_checked(callee: str, gate: Gate = gate) -> bool:
                return gate.selects(callee) and self._plan.kernels.matches(callee)

            for rule in gate.rules:
                results.append(judge(rule, function, request.label, is_checked))
                results[-1].location, results[-1].why = gate.location, gate.why
        self.report.results += results
        if self._plan.takes_profiles:
            try:
                failures = [result for result in results if result.status == FAIL]
                self.observations.append(
                    Observed(request, function, profile_of(function), failures)
                )
            except SassprobeError as error:
                self.report.results.append(Result.of_error(request.label, error, function.arch))

    def _follow(self, directive: Directive, loaded: Loaded) -> Result:
        claim, function = directive.claim, loaded.function
        if isinstance(claim, Rule):
            result = judge(claim, function, loaded.request.label)
        else:
            result = Result(loaded.request.label, claim.text, SKIPPED, function=function)
            if unmet := claim.conditions.unmet(function.arch, function.cuda):
                result.message, result.applies = unmet, False
            elif self._plan.gpu_lines is None or directive.location.line in self._plan.gpu_lines:
                self._gpu_steps.add(loaded, directive, result)
        result.location = directive.location
        return result

    def _check_coverage(self) -> None:
        results = self.report.results
        reported: set[tuple[Request, ...]] = set()
        for _, label, requests in self._targets:
            if tuple(requests) not in reported:
                reported.add(tuple(requests))
                results += coverage.missing_archs(label, requests)
        for gate in self._plan.gates:
            own = [(label, r) for each, label, rs in self._targets if each is gate for r in rs]
            if own and not gate.is_partial and not any(r.is_broken for _, r in own):
                missing = coverage.unmatched_globs(own[0][0], gate.kernels, [r for _, r in own])
                results += (replace(result, location=gate.location) for result in missing)
        if self._targets and not any(request.is_broken for request in self._gates):
            results += coverage.unmatched_globs(
                self._targets[0][1], self._plan.kernels, list(self._gates)
            )
        for request, gates in self._gates.items():

            def is_required(symbol: str, arch: Arch, gates: list[Gate] = gates) -> bool:
                return any(
                    not rule.conditions.archs or arch in rule.conditions.archs
                    for gate in gates
                    if (gate.kernels or self._plan.kernels) and gate.selects(symbol)
                    for rule in gate.rules
                )

            results += coverage.kernels_lacking_archs(request, is_required, self._toolkit)
        self._check_idle_gates()

    def _check_idle_gates(self) -> None:
        """A gate that selects nothing would otherwise hide behind the others' passes."""
        met = {result.claim for result in self.report.results}
        for gate, label, requests in self._targets:
            is_explained = gate.is_partial or any(
                r.is_broken or r.lacks() or not r.held for r in requests
            )
            if self._plan.kernels or is_explained or not gate.rules or gate.rules[0] in met:
                continue
            if not any(r.location == gate.location and r.is_bad for r in self.report.results):
                message = "nothing to check: it holds no kernel that the rules are for"
                self.report.results.append(
                    Result(label, INPUT, ERROR, message=message, location=gate.location)
                )

    def _expects(self, path: str) -> bool:
        named = (t for gate in self._plan.gates for t in gate.targets if isinstance(t, Path))
        return self._plan.is_whole_project or any(takes_in(target, path) for target in named)


def check(plan: Plan, toolkits: Sequence[Toolkit], progress: Progress = no_progress) -> Report:
    """With several toolkits, sources are compiled and checked under each."""
    report = Report()
    for toolkit in toolkits:
        own = Check(plan, toolkit, progress).run()
        if toolkit is not toolkits[0] and "nvcc" not in own.tools and not own.counts[ERROR]:
            break  # nothing was compiled, so the toolkit makes no difference
        for result in own.results if len(toolkits) > 1 else ():
            result.toolkit = own.tools.get("nvcc", "")
        report.results += own.results
        for name, version in own.tools.items():
            known = report.tools.get(name, "").split(", ")
            report.tools[name] = ", ".join(dict.fromkeys(filter(None, (*known, version))))
    conclude(report, plan)
    return report


def conclude(report: Report, plan: Plan, may_be_empty: bool = False) -> None:
    apply_waivers(report, plan.config.waivers, plan.is_whole_project and not report.counts[ERROR])
    if not plan.archs_were_narrowed:
        _warn_of_idle_rules(report)
    for result in report.results:
        if result.status == PASS and result.claim and result.message:
            report.warn(f"{result.target}: `{result.rule}` {result.message}")
    if report.exit_code == 2 and not report.counts[ERROR] and not may_be_empty:
        reasons = list(dict.fromkeys(r.message for r in report.results if r.message))
        cause = "; ".join(reasons[:3]) or "no rule is for the selected functions"
        message = f"nothing was checked: {cause}"
        target = report.results[0].target if report.results else ""
        report.results.append(Result(target, INPUT, ERROR, message=message))


def _warn_of_idle_rules(report: Report) -> None:
    archs: dict[Rule, set[Arch]] = {}
    example: dict[Rule, Result] = {}
    for result in report.results:
        if result.claim and result.claim.conditions.archs and result.arch:
            archs.setdefault(result.claim, set()).add(result.arch)
            example[result.claim] = result
    for rule, met in archs.items():
        if rule.conditions.archs and not any(arch in rule.conditions.archs for arch in met):
            checked = ", ".join(map(str, sorted(met)))
            report.warn(f"{example[rule].target}: `{rule.text}` applies to none of {checked}")
