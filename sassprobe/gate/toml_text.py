"""Writing TOML for people to read, with a comment above each table."""

from __future__ import annotations

import json
from collections.abc import Sequence

_LONGEST_INLINE_LIST = 88


def _string(text: str) -> str:
    """A JSON string is a TOML string too, except that TOML must escape DEL."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def toml_value(value: str | Sequence[str]) -> str:
    if isinstance(value, str):
        return _string(value)
    inline = f"[{', '.join(map(_string, value))}]"
    if len(inline) <= _LONGEST_INLINE_LIST:
        return inline
    return "\n".join(["[", *(f"  {_string(item)}," for item in value), "]"])


def toml_table(kind: str, comment: str, **values: str | Sequence[str]) -> str:
    """One `[[kind]]` table. Keys with an empty value are left out."""
    lines = [f"# {comment}"] if comment else []
    lines.append(f"[[{kind}]]")
    lines += (f"{key} = {toml_value(value)}" for key, value in values.items() if value)
    return "\n".join(lines)
