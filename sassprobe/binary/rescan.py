"""Decoding every instruction of some functions, after a scan that put that off."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from sassprobe.binary.code import CubinCode, image_of
from sassprobe.binary.containers import Image
from sassprobe.binary.scan import Demand, scan
from sassprobe.errors import SassprobeError
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.sass.function import Function
from sassprobe.toolkit.discover import Toolkit


def rescan(
    functions: Iterable[Function], toolkit: Toolkit
) -> Iterator[dict[Function, Function | SassprobeError]]:
    """Each function's decoded copy, in waves. They are quick to question until the next wave."""
    wanted: dict[Image, dict[str, list[Function]]] = defaultdict(lambda: defaultdict(list))
    for function in functions:
        wanted[image_of(function)][function.cubin_symbol].append(function)
    demand = Demand(whole_with=EVERYTHING)
    for wave in scan(wanted, toolkit, demand, lambda image, symbol: symbol in wanted[image]):
        copies: dict[Function, Function | SassprobeError] = {}
        for image, decoded, error in wave:
            for whole in decoded:
                for function in wanted[image][whole.symbol]:
                    assert isinstance(function.code, CubinCode)
                    function.code.rescanned = whole
                    copies[function] = _with_code_of(whole, function)
            if error:
                copies |= {f: error for same in wanted[image].values() for f in same}
        yield copies


def decoded_whole(
    functions: Collection[Function], toolkit: Toolkit
) -> Iterator[dict[Function, Function]]:
    """The same, for functions that may be decoded already. It leaves out those that cannot be."""
    ready = {function: whole for function in functions if (whole := _if_decoded(function))}
    yield ready
    for wave in rescan((function for function in functions if function not in ready), toolkit):
        yield {old: whole for old, whole in wave.items() if isinstance(whole, Function)}


def _if_decoded(function: Function) -> Function | None:
    if not (function.fingerprint and isinstance(function.code, CubinCode)):
        return function
    whole = function.code.rescanned
    if whole and isinstance(whole.code, CubinCode) and whole.code.cubin.candidates:
        return _with_code_of(whole, function)
    return None


def _with_code_of(whole: Function, function: Function) -> Function:
    return replace(function, code=whole.code, unit=whole.unit)
