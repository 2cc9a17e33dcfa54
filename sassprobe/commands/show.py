"""Listings beside their source, for reports to print. Getting one disassembles."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sassprobe.analysis.body import Body
from sassprobe.analysis.summaries import Annotations, LoopSummary, annotations_of, summarise_loops
from sassprobe.binary.code import prefetch
from sassprobe.binary.scan import Demand
from sassprobe.commands.registers import RegisterUse, register_use
from sassprobe.errors import InputError, SassprobeError
from sassprobe.gate.launches import as_launched
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.loading.quoting import quoted
from sassprobe.loading.requests import Loaded, Progress, no_progress
from sassprobe.loading.survey import survey_batches
from sassprobe.results import Quoted, Report, Result
from sassprobe.rules.evidence import counted
from sassprobe.rules.metrics import RESOURCES, resource, why_only_a_floor
from sassprobe.sass.function import Function
from sassprobe.sass.instruction import Mnemonic
from sassprobe.targets.selection import Selection
from sassprobe.toolkit.discover import Toolkit


class Listing(NamedTuple):
    lines: Sequence[Quoted]
    loops: Sequence[LoopSummary] | None  # None where the control flow is not known
    hits: dict[Result, list[int]]  # the addresses that each result counted
    annotations: Annotations | None = None
    registers: RegisterUse | None = None


def listing_of(
    function: Function,
    results: Iterable[Result] = (),
    annotate: bool = False,
    registers: bool = False,
) -> Listing:
    body = Body(function)
    try:
        loops = summarise_loops(body)
    except InputError:
        loops = None
    hits = {}
    for result in results:
        if result.check:
            hits[result] = [address for finding in result.findings for address in finding.addresses]
        elif result.hazards:
            parties = (party for hazard in result.hazards for party in hazard.parties)
            hits[result] = [party.address for party in parties if party.address is not None]
        elif result.rule and result.found is not None and (result.rule.pattern or result.is_bad):
            hits[result] = [hit.address for hit in counted(result.rule, body)]
    annotations = annotations_of(body) if annotate else None
    use = register_use(body) if registers else None
    return Listing(quoted(function.code.listing()), loops, hits, annotations, use)


def listings_of(functions: dict[Function, list[Result]]) -> dict[Function, Listing]:
    """Leaves out those that cannot be disassembled."""
    prefetch(function.code for function in functions)
    listings = {}
    for function, results in functions.items():
        try:
            listings[function] = listing_of(function, results)
        except SassprobeError:
            continue
    return listings


@dataclass(frozen=True, slots=True)
class Overview:
    target: str
    function: Function
    metrics: dict[str, int | None]
    histogram: Counter[Mnemonic]
    floors: frozenset[str]  # the metrics that may be higher than the cubin says
    listing: Listing | None = None


def overviews(
    selection: Selection, toolkit: Toolkit, progress: Progress = no_progress
) -> tuple[list[Overview], Report]:
    def look(loaded: Loaded) -> Overview:
        function = loaded.function
        metrics = {metric: resource(function, metric) for metric in RESOURCES}
        floors = frozenset(metric for metric in RESOURCES if why_only_a_floor(function, metric))
        histogram = Counter(function.code.histogram(EVERYTHING))
        return Overview(loaded.request.label, function, metrics, histogram, floors)

    def look_at_all(batch: Sequence[Loaded]) -> Iterable[Overview]:
        return map(look, as_launched(batch, selection, toolkit))

    demand = Demand(EVERYTHING, spills=True)
    found, report = survey_batches(selection, demand, look_at_all, toolkit, progress)
    found.sort(key=lambda shown: (shown.target, shown.function.name, shown.function.arch))
    return found, report


def with_listings(
    found: Sequence[Overview], chosen: Sequence[Function], annotate: bool, registers: bool
) -> list[Overview]:
    """Those of the chosen functions get theirs."""
    prefetch(function.code for function in chosen)
    listings = {function: listing_of(function, (), annotate, registers) for function in chosen}
    return [replace(shown, listing=listings.get(shown.function)) for shown in found]
