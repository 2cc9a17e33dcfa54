"""Globs on names and operands. Paths have a matcher of their own, in `targets/paths.py`."""

from __future__ import annotations

import re
from functools import lru_cache


@lru_cache(maxsize=4096)
def glob_regex(glob: str, flags: int = 0) -> re.Pattern[str]:
    """Only `*` and `?` are special, since brackets are common in names and operands."""
    pieces = [re.escape(piece).replace(r"\?", ".") for piece in re.split(r"\*+", glob)]
    # Each middle piece takes its first occurrence and keeps it, so matching stays linear.
    middle = "".join(rf"(?=(?P<g{n}>.*?{p}))(?P=g{n})" for n, p in enumerate(pieces[1:-1]))
    tail = f"{middle}.*{pieces[-1]}" if len(pieces) > 1 else ""
    return re.compile(pieces[0] + tail, flags | re.S)
