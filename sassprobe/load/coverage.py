"""Whether what was asked for was there: each glob, each arch, and each kernel in each arch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from sassprobe.binary.scan import Demand, scan
from sassprobe.errors import did_you_mean
from sassprobe.isa.arch import Arch, ArchRange
from sassprobe.load.loader import Request
from sassprobe.load.targets import SOURCE
from sassprobe.results import ERROR, INPUT, SKIPPED, UNCHECKED, Result
from sassprobe.sass.names import KernelFilter, base_name, qualified_name, signature
from sassprobe.toolkit.discover import Toolkit


def missing_archs(label: str, requests: Sequence[Request]) -> Iterator[Result]:
    """`requests` are the files of one target. In a folder, any one file may hold an arch."""
    binaries = [r for r in requests if r.file.kind != SOURCE and r.held]
    for request in binaries:
        for span in request.lacks():
            elsewhere = any(span not in other.lacks() for other in requests if other.held)
            status = SKIPPED if elsewhere and not request.file.was_named else ERROR
            held = ", ".join(map(str, sorted(request.held)))
            message = f"it holds no SASS for {span}, only for {held}"
            yield Result(request.label, UNCHECKED, status, message=message, arch=_first(span))
    if not any(request.held or request.is_broken or request.source for request in requests):
        yield Result(label, INPUT, ERROR, message="nothing to check: it holds no device code")


def _first(span: ArchRange) -> Arch:
    return Arch(span.low, span.suffix)


def unmatched_globs(
    label: str, kernels: KernelFilter, requests: Sequence[Request]
) -> Iterator[Result]:
    symbols = {symbol for r in requests for own in r.symbols.values() for symbol in own}
    if not symbols:
        return
    matched = {glob for symbol in symbols for glob in kernels.matching_globs(symbol)}
    for glob in kernels.globs:
        if glob not in matched:
            names = sorted({base_name(symbol) for symbol in symbols})
            hint = did_you_mean(glob.partition("<")[0].strip("*"), names)
            if hint == "." and len(symbols) <= 8:
                hint = f"; it has {', '.join(sorted(map(qualified_name, symbols)))}."
            among = f" for {requests[0].archs}" if requests[0].archs else ""
            message = f"no kernel matches {glob!r}{among}{hint} `sassprobe show` lists them"
            yield Result(label, INPUT, ERROR, message=message)


def kernels_lacking_archs(
    request: Request, is_required: Callable[[str, Arch], bool], toolkit: Toolkit
) -> Iterator[Result]:
    """The lack is an error for a kernel that a gate names, and a visible skip for any other."""
    is_source = request.file.kind == SOURCE
    if request.archs is None or request.is_broken or (is_source and not request.kernels):
        return
    spans = [span for span in request.archs.ranges if span not in request.lacks()]
    elsewhere = _in_other_archs(request, spans, toolkit)
    everywhere = set().union(*request.symbols.values(), *elsewhere.values())
    # ptxas adds helpers of its own, which differ by arch.
    selected = {s for s in everywhere if request.kernels.matches(s) and not s.startswith("__cuda_")}
    for span in spans:
        present = set().union(*(own for arch, own in request.symbols.items() if span.covers(arch)))
        lacking = {signature(symbol): symbol for symbol in sorted(selected - present)}
        for symbol in present if lacking else ():
            lacking.pop(signature(symbol), None)
        # A static kernel may have a namesake in a fatbin that does hold the arch.
        holding = {image.part for image in request.cubins if span.covers(image.arch)}
        apart = {s for part, own in elsewhere.items() if part not in holding for s in own}
        lacking |= {signature(s): s for s in sorted(apart & selected)}
        arch = min(filter(span.covers, request.held))
        for symbol in (symbol for symbol in lacking.values() if is_required(symbol, arch)):
            message, kernel = f"this kernel has no SASS for {span}", qualified_name(symbol)
            yield Result(request.label, UNCHECKED, ERROR, message=message, arch=arch, kernel=kernel)
        if others := [symbol for symbol in lacking.values() if not is_required(symbol, arch)]:
            names = sorted({base_name(symbol) for symbol in others})
            listed = ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
            message = f"no SASS for {span} in {len(others):,} of its kernels: {listed}"
            yield Result(request.label, UNCHECKED, SKIPPED, message=message, arch=arch)


def _in_other_archs(
    request: Request, spans: Sequence[ArchRange], toolkit: Toolkit
) -> dict[str, set[str]]:
    """By fatbin. Named kernels are looked for everywhere; the rest, only where an arch lacks."""
    unread = [i for i in request.cubins if not any(span.covers(i.arch) for span in spans)]
    if not request.kernels:
        read = {image.part for image in set(request.cubins) - set(unread)}
        unread = list({image.part: image for image in unread if image.part not in read}.values())
    found: dict[str, set[str]] = {}
    for image, functions, _ in scan(
        unread if spans else (), toolkit, Demand(), lambda _, s: request.kernels.matches(s)
    ):
        found.setdefault(image.part, set()).update(function.symbol for function in functions)
    return found
