"""The page of `check`, `lint`, `sanitize` and `verify`: the ranked findings, and the matrix."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sassprobe.commands.show import Listing
from sassprobe.report.common import grouped, severity, show_command, summary
from sassprobe.report.findings import entries
from sassprobe.report.formats import problems
from sassprobe.report.pages.cards import (
    STATUSES,
    Card,
    cards_of,
    finding_card,
    hazard_card,
    status_of,
)
from sassprobe.report.pages.frame import page
from sassprobe.report.pages.labels import labels_of
from sassprobe.report.pages.listings import Pool, function_data, listing_data, within_room
from sassprobe.results import Report, Result
from sassprobe.sass.function import Function
from sassprobe.sass.names import signature

_Instance = tuple[Function, Card]


def _by_function(report: Report) -> dict[Function, list[Result]]:
    """The functions with the worst results come first."""
    found: dict[Function, list[Result]] = {}
    for result in report.results:
        if result.function:
            found.setdefault(result.function, []).append(result)

    def rank(item: tuple[Function, list[Result]]) -> tuple[int, tuple[float, ...]]:
        results = item[1]
        status = min(STATUSES.index(status_of(result)) for result in results)
        return status, min((severity(r) for r in results if r.is_bad), default=())

    return dict(sorted(found.items(), key=rank))


def _findings(report: Report) -> list[list[_Instance]]:
    """Ranked, each with the instances and archs that share it. What a launch showed leads."""
    hazards = (part for r in report.bad if r.hazards for part in r.split_by_place())
    found = [
        [(r.function, hazard_card(r)) for r in group.results if r.function]
        for group in grouped(hazards)
    ]
    for entry in entries(report.results):
        results = dict.fromkeys(entry.results)
        found.append([(r.function, finding_card(r, entry.finding)) for r in results if r.function])
    return found


def _is_plain_failure(result: Result) -> bool:
    return result.is_bad and not (result.findings or result.hazards)


def listed_functions(report: Report) -> dict[Function, list[Result]]:
    """Those that the page has room to list. Each finding gets one before any gets a second."""
    results = _by_function(report)
    failing = [function for function in results if any(map(_is_plain_failure, results[function]))]
    leading = [instances[0][0] for instances in _findings(report)]
    chosen = within_room(dict.fromkeys([*failing, *leading, *results]))
    return {function: results[function] for function in chosen}


def render(command: str, report: Report, listings: Mapping[Function, Listing]) -> Iterator[str]:
    results, strings, cards = _by_function(report), Pool[str](), Pool[Card]()
    labels = labels_of(function.symbol for function in results)
    functions = []
    for function, own in results.items():
        listing = listings.get(function)
        hits = listing.hits if listing else {}
        shown = [card for result in own for card in cards_of(result, hits.get(result, ()))]
        shown.sort(key=lambda card: STATUSES.index(card.status))
        entry = function_data(function, own[0].target, strings)
        entry |= {"label": strings[labels[function.symbol]], "cards": [cards[c] for c in shown]}
        if listing:
            entry["listing"] = listing_data(listing, strings)
        else:
            entry["command"] = show_command(own[0])
        functions.append(entry)

    numbers = {function: number for number, function in enumerate(results)}
    findings = [[[numbers[f], cards[card]] for f, card in same] for same in _findings(report)]
    has_other_failures = any(_is_plain_failure(r) for r in report.bad if r.function)
    data = {
        "functions": functions,
        "findings": findings,
        "opensOnFindings": bool(findings) and not has_other_failures,
        **_matrix(list(results.values())),
        "cards": [_card_data(card, strings) for card in cards],
        "strings": list(strings),
    }
    scripts = "browser", "listing", "cards", "findings", "matrix", "check"
    return page(command, summary(report), problems.notes(report), data, scripts)


def _card_data(card: Card, strings: Pool[str]) -> dict[str, Any]:
    """Many cards share a cure, so it goes among the strings."""
    fields = {name: value for name, value in card._asdict().items() if value and name != "code"}
    return fields | ({"cure": [strings[card.cure], strings[card.code]]} if card.cure else {})


def _matrix(results: Sequence[Sequence[Result]]) -> dict[str, Any]:
    """A row has a function's number for each column, or None."""
    firsts = [own[0] for own in results]
    columns = sorted({(first.arch, first.toolkit) for first in firsts})
    rows: dict[object, list[int | None]] = {}
    seen: Counter[object] = Counter()
    for number, first in enumerate(firsts):
        assert first.function
        column = columns.index((first.arch, first.toolkit))
        name = first.target, first.function.part, signature(first.function.symbol)
        seen[name, column] += 1  # one cubin can hold several static kernels of one name
        rows.setdefault((name, seen[name, column]), [None] * len(columns))[column] = number
    return {
        "columns": [[str(arch), toolkit] for arch, toolkit in columns],
        "rows": list(rows.values()),
    }
