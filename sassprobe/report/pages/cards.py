"""A card is what a page says of one result, or of one finding among a result's several."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sassprobe.lint.findings import Finding
from sassprobe.lint.registry import severity_of
from sassprobe.report.common import place, plural, statement
from sassprobe.report.findings import (
    advice_for,
    cure_for,
    line_text,
    other_lines,
    price_of,
    source_of,
    why_a_hint,
)
from sassprobe.report.hazards import explanation, headline
from sassprobe.results import PASS, Result

STATUSES = ("error", "fail", "skipped", "hint", "waived", "pass", "n/a")  # the worst first


class Card(NamedTuple):
    status: str
    rule: str
    text: str
    addresses: tuple[int, ...] = ()
    why: str = ""
    place: str = ""
    group: str = ""  # a finding's group, or a hazard's kind
    where: str = ""  # as in "in the main loop"
    cost: str = ""
    details: str = ""
    cure: str = ""
    code: str = ""  # the cure's


def status_of(result: Result) -> str:
    if not result.applies:
        return "n/a"
    return "hint" if result.status is PASS and result.findings else str(result.status.value)


def cards_of(result: Result, counted: Sequence[int]) -> Iterator[Card]:
    """`counted` are the addresses of the instructions that its rule counted."""
    if result.hazards:
        yield from map(hazard_card, result.split_by_place())
    elif result.findings:
        yield from (finding_card(result, part.findings[0]) for part in result.split_by_place())
    else:
        rule, is_pass = result.assertion.text, result.status is PASS
        text = statement(result).removeprefix(rule).removeprefix(": ")
        yield Card(status_of(result), rule, text, tuple(counted), "" if is_pass else result.why)


def finding_card(result: Result, like: Finding) -> Card:
    """Of the result's findings that share this one's line and cure."""
    alike = [f for f in result.findings if (f.source, f.cure) == (like.source, like.cure)]
    worst = alike[0]
    for finding in alike[1:]:
        worst = worst.with_calls_of(finding)
    details = [price_of(result, worst), why_a_hint(worst), other_lines(worst), result.message]
    if len(alike) > 1:
        details.append(f"This line has {len(alike):,} such places.")
    if block := result.details and result.details.assumed_block:
        details.append(f"This is for an assumed block of {block}; --block gives the real one.")
    source = source_of(result, worst)
    return Card(
        status_of(result),
        result.assertion.text,
        worst.summary,
        tuple(dict.fromkeys(address for finding in alike for address in finding.addresses)),
        result.why,
        place=line_text(source) if source else "",
        group=severity_of(result.check, worst).value,
        where=worst.heat.words,
        cost=_cost(worst),
        details=" ".join(filter(None, details)),
        cure=advice_for(worst),
        code=cure_for(worst).code,
    )


def _cost(finding: Finding) -> str:
    if finding.share is not None:
        return f"up to {finding.share:.1%} of the time"
    return f"up to {plural(finding.cycles, 'cycle')}" if finding.cycles else ""


def hazard_card(result: Result) -> Card:
    (hazard,) = result.hazards
    parties = [line for line in explanation(hazard) if line != hazard.cure]
    return Card(
        status_of(result),
        result.assertion.text,
        headline(hazard),
        tuple(party.address for party in hazard.parties if party.address is not None),
        result.why,
        place=str(place(result)) if hazard.lines else "",
        group=hazard.kind,
        details="\n".join([*parties, f"On the CPU, {result.message}"]),
        cure=hazard.cure,
    )
