"""The ptxas options that a fatbin hands to the driver with its PTX.

A binary is not trusted, so an option reaches ptxas only if it is known to name no file.
"""

from __future__ import annotations

import re
from typing import NamedTuple


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_WITH_A_VALUE = _names(
    """
    O opt-level  Ofc Ofast-compile  allow-expensive-optimizations  fmad  e entry
    dlcm def-load-cache  dscm def-store-cache  flcm force-load-cache  fscm force-store-cache
    maxrregcount  func-maxrregcount device-function-maxrregcount  maxntid  minnctapersm
    regUsageLevel register-usage-level  pic position-independent-code
    device-stack-protector  sanitize  split-compile  m machine
    """
)
_SWITCHES = _names(
    """
    c compile-only  g device-debug  ewp extensible-whole-program  m64
    astoolspatch compile-as-tools-patch  annotate compiler-annotations
    disable-optimizer-consts disable-optimizer-constants  no-bb-merge dont-merge-basicblocks
    g-tmem-access-check g-tensor-memory-access-check
    gno-tmem-access-check gno-tensor-memory-access-check
    legacy-bar-warp-wide-behavior  make-errors-visible-at-exit  override-directive-values
    opt-fp-atomics optimize-float-atomics  preserve-relocs  ret-end return-at-end  sp-bounds-check
    """
)
_CHANGES_NO_CODE = re.compile(
    r"v|verbose|w|disable-warnings|Werror|warn(?:ing)?-[\w-]+|suppress-[\w-]+"
    r"|lineinfo|generate-line-info"
)
_OPTION = re.compile(r"--?(O(?=\d)|[\w-]+)=?(.*)")
_VALUE = re.compile(r"\w[\w,$]*")


class PtxasOptions(NamedTuple):
    used: tuple[str, ...]
    left_out: tuple[str, ...]  # those that may change the code, and that cannot be used


def parse_options(text: str) -> PtxasOptions:
    used: list[str] = []
    left_out: list[str] = []
    for option in filter(None, re.split(r"\s+(?=-)", text.strip("\0 \t\n"))):
        first, *rest = words = option.split()
        match = _OPTION.fullmatch(first)
        name, value = (match[1], " ".join([match[2], *rest]).strip()) if match else ("", "")
        if _VALUE.fullmatch(value) if name in _WITH_A_VALUE else name in _SWITCHES and not value:
            used += words
        elif value or not _CHANGES_NO_CODE.fullmatch(name):
            left_out.append(" ".join(words))
    return PtxasOptions(tuple(used), tuple(left_out))
