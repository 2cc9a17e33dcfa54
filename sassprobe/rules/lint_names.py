"""The names that `lint` takes, the gravest first."""

from __future__ import annotations

from enum import Enum

from sassprobe.errors import InputError, did_you_mean


class Gravity(Enum):
    WRONG = "wrong"
    SLOW = "slow"
    HINT = "hint"


_NAMES = {
    Gravity.WRONG: """load-before-wait async-not-awaited proxy-fence divergent-barrier shared-race
        empty-kernel""",
    Gravity.SLOW: """slow-convert stray-fp64 division emulated local-memory narrow-access
        serial-loads generic-access bank-conflict uncoalesced constant-divergent atomic-loop
        not-uniform serial-wgmma operand-copies compiler-remark""",
    Gravity.HINT: "occupancy-cliff exposed-load",
}
CHECKS = {name: gravity for gravity, names in _NAMES.items() for name in names.split()}
# The checks whose answers depend on the block, each with the opcodes that it judges by lane.
READ_BY_LANE = {
    "divergent-barrier": ("BAR",),
    "shared-race": ("STS", "STSM", "LDGSTS"),
    "bank-conflict": ("LDS", "STS", "LDSM", "STSM", "LDGSTS"),
    "uncoalesced": ("LDG", "STG", "LDGSTS"),
}


def known_check(name: str) -> str:
    if name.lower() not in CHECKS:
        raise InputError(
            f"lint has no check {name!r}{did_you_mean(name.lower(), CHECKS)} "
            "`sassprobe lint --explain` lists them"
        )
    return name.lower()
