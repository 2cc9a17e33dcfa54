"""The checks. Each is one file in `checks/`, which holds its name, severity and reason."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from enum import Enum
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING, NamedTuple

from sassprobe.errors import InputError, did_you_mean
from sassprobe.lint import checks as package

if TYPE_CHECKING:
    from sassprobe.lint.findings import Finding, Remark
    from sassprobe.lint.inspection import Inspection


class Severity(Enum):
    WRONG = "wrong"
    SLOW = "slow"
    HINT = "hint"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


GROUPS = (Severity.WRONG.value, Severity.SLOW.value)  # those that a rule can name


class Check(NamedTuple):
    name: str
    severity: Severity
    reason: str  # its first line says what it finds
    find: Callable[[Inspection], Iterable[Remark]]
    is_cheap_once: bool = False  # outside loops, it is a hint if the work is in loops
    # What the input lacks, as a binary lacks ptxas's remarks. The check then does not apply.
    lacks: Callable[[Inspection], str] = lambda _code: ""


@cache
def all_checks() -> dict[str, Check]:
    """By name, the most severe first. They are loaded only by a run that lints."""
    files = (module.name for module in iter_modules(package.__path__))
    found: list[Check] = [import_module(f"{package.__name__}.{name}").CHECK for name in files]
    return {check.name: check for check in sorted(found, key=lambda check: check.severity.rank)}


def check_named(name: str) -> Check:
    if name.lower() not in all_checks():
        guess = did_you_mean(name.lower(), [*all_checks(), *GROUPS])
        raise InputError(f"lint has no check {name!r}{guess} `sassprobe lint --explain` lists them")
    return all_checks()[name.lower()]


def severity_of(check: str, finding: Finding) -> Severity:
    return Severity.HINT if finding.is_hint else check_named(check).severity
