"""An MMA or a conversion that this arch does in software or on a slower unit.

PTX accepts it on every later arch, so it builds and gives the right answer at a fraction of the
speed that it had, or that its name suggests.
"""

from __future__ import annotations

from collections.abc import Iterator

from sassprobe.analysis.ssa import Site
from sassprobe.lint.findings import Finding
from sassprobe.lint.inspection import Inspection
from sassprobe.lint.registry import Check, Severity

_SUBROUTINES = {
    "mma_sub_byte": ("A 4-bit MMA calls a routine that unpacks its operands.", "int4_mma"),
    "mma_bit": ("A 1-bit MMA calls a routine that unpacks its operands.", "int4_mma"),
    "x_mma": ("This MMA shape calls a routine of shuffles and FFMA.", "m8n8k4_mma"),
}
_WITHOUT_FP8_MMA = range(90, 120)
_BIT_WORK = {"LOP3", "SHF", "ISETP", "IADD3", "IADD", "VIADD", "LEA", "PRMT", "SEL"}


def find(code: Inspection) -> Iterator[Finding]:
    for site, name in code.calls():
        for mark, (summary, cure) in _SUBROUTINES.items():
            if mark in name and "__cuda_sm" in name:
                yield code.finding([site], summary, cure)
                break
    if code.sm in _WITHOUT_FP8_MMA and any(
        "UNPACK_B" in o.modifiers for o in code.operations("F2FP")
    ):
        products = [site for site in code.sites("HMMA") if _has_two_fp8_factors(code, site)]
        if products:
            summary = (
                f"FP8 operands are widened to FP16 for {len(products)} HMMA, at half the rate."
            )
            yield code.finding(products, summary, "fp8_mma")
    for site in code.sites("F2F"):
        if code[site].modifiers == ("F64", "F32") and _is_taken_apart(code, site):
            summary = "A float is rounded to a narrow type in software, through a double's bits."
            yield code.finding([site], summary, "fp8_convert")


def _has_two_fp8_factors(code: Inspection, site: Site) -> bool:
    """With only one, the author is widening weights on purpose."""
    makers = (code.maker(site, factor) for factor in code[site].sources[:2])
    return all(made and not {"E4M3", "E5M2"}.isdisjoint(code[made].modifiers) for made in makers)


def _is_taken_apart(code: Inspection, site: Site) -> bool:
    """cuda_fp8.h may first choose a canonical NaN, or take the absolute value."""

    def is_on_bits(user: Site) -> bool:
        operation = code[user]
        is_absolute = operation.opcode == "DADD" and operation.sources[0].is_zero
        return is_absolute or operation.opcode in _BIT_WORK

    users = code.only_users(site, is_on_bits)
    choices = [user for user in users if code[user].opcode == "SEL"]
    users += (user for choice in choices for user in code.users(choice))
    return all(map(is_on_bits, users)) and {"LOP3", "SHF"} <= {code[u].opcode for u in users}


CHECK = Check("emulated", Severity.SLOW, __doc__, find)
