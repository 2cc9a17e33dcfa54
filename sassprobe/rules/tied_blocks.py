"""A block whose shape follows from a kernel's template arguments, as in `32, $2 / 32`."""

from __future__ import annotations

import re
from typing import NamedTuple

from sassprobe.errors import InputError
from sassprobe.rules.launches import whole_number
from sassprobe.sass.launch import Block
from sassprobe.sass.names import qualified_name, template_numbers

_ARGUMENT = re.compile(r"\$(\d{1,3})", re.A)


class TiedBlock(NamedTuple):
    text: str

    @classmethod
    def parse(cls, text: str) -> TiedBlock:
        is_plain = re.fullmatch(r"[\d\s,()*/+-]+", _ARGUMENT.sub("1", text), re.A)
        if not is_plain or text.count(",") > 2 or 0 in map(int, _ARGUMENT.findall(text)):
            raise InputError(
                f"{text!r} is not a block's shape; write it like 256, or like `$1` or "
                "`32, $2 / 32` for a kernel's first or second template argument"
            )
        return cls(text)

    def of(self, symbol: str) -> Block:
        numbers = template_numbers(symbol)

        def number(match: re.Match[str]) -> str:
            position = int(match[1])
            if position > len(numbers) or numbers[position - 1] is None:
                raise InputError(f"it has no number as template argument {position}")
            return f"({numbers[position - 1]})"

        try:
            sides = _ARGUMENT.sub(number, self.text).split(",")
            return Block.parse(",".join(str(whole_number(side, "a side", 1)) for side in sides))
        except InputError as error:
            name = qualified_name(symbol)
            raise InputError(f"the block `{self.text}` does not fit {name}: {error}") from None
