"""A path from a shared store to a bulk copy or wgmma of it, with no proxy fence.

Those read shared memory through the async proxy, which a barrier does not order with ordinary
stores. They can read what was there before.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.lanes.values import Value
from sassprobe.analysis.ssa import Site
from sassprobe.isa.occupancy import WARP
from sassprobe.lint.events import Events
from sassprobe.lint.findings import Finding, Skip
from sassprobe.lint.footprints import Footprints
from sassprobe.lint.inspection import Inspection, at
from sassprobe.lint.registry import Check, Severity
from sassprobe.sass.operands import Kind
from sassprobe.sass.operation import Operation

_STORES = ("STS", "STSM")
_COPIES = ("UBLKCP", "UBLKRED", "UTMASTG", "UTMAREDG")
_PRODUCTS = ("HGMMA", "IGMMA", "QGMMA", "BGMMA", "UTCHMMA", "UTCIMMA", "UTCQMMA", "UTCOMMA")
_DESCRIBED_ADDRESS = 0x3FFF  # in a matrix descriptor, in units of 16 bytes


def _reads_shared(operation: Operation) -> bool:
    if operation.opcode.startswith("UBLK"):
        return operation.modifiers[1] == "S"
    return operation.opcode in (*_COPIES, *_PRODUCTS)


def find(code: Inspection) -> Iterator[Finding | Skip]:
    if not (code.has(*_STORES) and any(map(_reads_shared, code.operations(*_COPIES, *_PRODUCTS)))):
        return
    events, footprints = Events(code, "FENCE", *_STORES, *_COPIES, *_PRODUCTS), Footprints(code)
    fences = [site for site in code.sites("FENCE") if "ASYNC" in code[site].modifiers]
    has_other_supply = code.has("LDGSTS", "UTMALDG") or not all(
        map(_reads_shared, code.operations("UBLKCP"))
    )
    spans: dict[Site, list[range] | None] = {}
    reported: set[Site] = set()
    for store in code.sites(*_STORES):
        readers = [s for s in events.until([store], fences.__contains__) if _reads_shared(code[s])]
        for reader in (each for each in readers if each not in reported):
            if reader not in spans:
                spans[reader] = _spans(code, reader)
            written, read = footprints[store], spans[reader]
            if written and read and any(written.touches(span.start, span.stop) for span in read):
                is_its_data = True
            elif written and read and code[reader].opcode.startswith("UBLK"):
                continue
            else:  # then it must be the only thing that can have filled the tile
                is_tile = code.body.lanes.running(store).bit_count() >= WARP
                is_supplied = has_other_supply and code[reader].opcode in _PRODUCTS
                is_its_data = (
                    is_tile and not is_supplied and not _is_ever_fenced(code, events, reader)
                )
            if not is_its_data:
                yield Skip(f"it is not known whether {at(reader)} reads what {at(store)} stores")
                break
            reported.update(readers)
            summary = (
                f"{code[reader].opcode} can read what the {code[store].opcode} at {at(store)} "
                "stored, on a path with no fence.proxy.async."
            )
            yield code.finding([reader, store], summary, "fence_before_copy")


def _is_ever_fenced(code: Inspection, events: Events, reader: Site) -> bool:
    """Whether some store reaches it through a fence."""

    def fenced(site: Site, was_fenced: bool) -> bool | None:
        return None if site == reader else was_fenced or code[site].opcode == "FENCE"

    return (reader, True) in events.walk(code.sites(*_STORES), False, fenced)


def _spans(code: Inspection, site: Site) -> list[range] | None:
    """Shared bytes that it surely reads. Only a plain bulk copy shows how far it goes."""
    operation = code[site]

    def number(register: int | None) -> int | None:
        value = None if register is None else code.body.lanes.value(site, register)
        return value.constant if isinstance(value, Value) else None

    if operation.opcode in _COPIES:
        is_plain = operation.opcode.startswith("UBLK")
        start = number(operation.addresses[1 if is_plain else 0].terms[0].register)
        units = number(operation.operands[2].register) if is_plain else 1
        return None if start is None or units is None else [range(start, start + 16 * units)]
    described = [o for o in operation.operands if o.kind is Kind.DESCRIPTOR and o.text[0] == "g"]
    firsts = [operand.terms[0].register or 0 for operand in described]
    if operation.opcode.endswith("GMMA"):  # A's and then B's, unless A is in registers
        has_a = operation.operands[1].kind is Kind.DESCRIPTOR
        firsts = [firsts[0], firsts[0] + 2] if has_a else [firsts[0] + 2]
    starts = [(n & _DESCRIBED_ADDRESS) * 16 for n in map(number, firsts) if n is not None]
    return [range(start, start + 16) for start in starts] or None


CHECK = Check("proxy-fence", Severity.WRONG, __doc__, find)
