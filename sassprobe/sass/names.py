"""Demangled names, and the globs that select functions by them."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Generic, TypeVar

from sassprobe._globs import glob_regex

_Item = TypeVar("_Item")
_FEW_CLUES = 200  # up to here, looking for each is quicker than looking up each piece of a name
_ANONYMOUS = "(anonymous namespace)"
# Scopes that a rebuild renames: nvcc's hash of the source's path, and the inline namespaces in
# which CUB, Thrust and libcu++ spell out their version and the build's archs.
# Each choice starts with a letter and looks back from there, which is far quicker than \b.
_VOLATILE_SCOPE = re.compile(
    r"_(?<!\w_)(?:INTERNAL_\w+|V_\d+_\w*|(?<=::_)_\d)::"
    r"|C(?<!\wC)UB_\d+_\w*::|T(?<!\wT)HRUST_\d+_\w*::"
)
_STATIC_PREFIX = re.compile(r"__nv_static_\d+__\w+?_(?=_Z)")
_LOCAL_HELPER = re.compile(r"\$[^$]*\$(.+)")
_LINKERS_COPY = re.compile(r"(?<=\w)\$\d+$")
_PARENTHESES = re.compile(r"[()]")
_BRACKETS = re.compile(r"operator\s*(?:<=>|<<=?|>>=?|[<>]=?|->|\(\))|->|[<>()]|::| ")
_TYPE_ALIASES = re.compile(r"__(?=half|nv_bfloat16)")
_ABI_TAG = re.compile(r"\[abi:[^\]]*\]")  # numba spells a version and its options in these
_VARIANT = re.compile(r"([^<>]+)<([^<>]*\bnum_warps=[^<>]*)>")


@lru_cache(maxsize=1 << 16)
def signature(symbol: str) -> str:
    """The demangled name with its parameters. It is the same wherever the source is built."""
    if helper := _LOCAL_HELPER.fullmatch(symbol):
        symbol = helper[1]
    if symbol.startswith("void "):  # it went through c++filt
        return symbol.removeprefix("void ")
    if "$" in symbol:
        symbol = _LINKERS_COPY.sub("", symbol)
    if prefix := _STATIC_PREFIX.match(symbol):
        symbol = symbol[prefix.end() :]
    text = _demangled(symbol) if symbol.startswith("_Z") else None
    if not text:
        return symbol
    if "_INTERNAL_" in text or "cub::" in text or "thrust::" in text or "cuda::" in text:
        text = _VOLATILE_SCOPE.sub("", text)
    return text[5:] if text.startswith("void ") else _without_return_type(text)


def _demangled(symbol: str) -> str | None:
    """Both packages wrap LLVM's demangler, so a baseline's names are the same on every Python."""
    if sys.version_info >= (3, 11):
        from pycxxfilt import demangle
    else:
        from pydemumble import demangle
    try:
        return demangle(symbol)
    except (ValueError, TypeError):
        return None


def _without_return_type(text: str) -> str:
    name, parameters = _split_parameters(text)
    if not name.endswith(">"):  # only templates have their return type mangled
        return text
    spaces = [at for at, token in _top_level(name) if token == " "]
    return name[spaces[-1] + 1 :] + parameters if spaces else text


def _split_parameters(text: str) -> tuple[str, str]:
    before, opening, inside = text.rpartition("(")
    if opening and inside.count(")") == 1:  # few parameters have parentheses of their own
        return before, opening + inside
    depth = 0
    for match in _PARENTHESES.finditer(text[::-1]):
        depth += 1 if match[0] == ")" else -1
        if depth == 0:
            start = len(text) - match.end()
            return text[:start], text[start:]
    return text, ""


def _top_level(name: str) -> list[tuple[int, str]]:
    """The separators and opening brackets that no bracket encloses."""
    found = []
    angles = parentheses = 0
    for match in _BRACKETS.finditer(name):
        token = match[0]
        if not angles and not parentheses:
            found.append((match.start(), token))
        parentheses += (token == "(") - (token == ")")
        if not parentheses:
            angles += (token == "<") - (token == ">")
    return found


@lru_cache(maxsize=1 << 16)
def qualified_name(symbol: str) -> str:
    """`ns::quantize<float>`"""
    return _split_parameters(signature(symbol))[0] or symbol


def parameter_list(symbol: str) -> str:
    """`(float*, int)`, or nothing for a name that is not mangled."""
    return _split_parameters(signature(symbol))[1]


def with_new_parameters(olds: Iterable[str], news: Iterable[str]) -> dict[str, str]:
    """The old signature of each new one whose function has only changed its parameters."""
    before, after = set(olds), set(news)
    by_name: dict[str, tuple[list[str], list[str]]] = {}
    for name in before ^ after:
        by_name.setdefault(qualified_name(name), ([], []))[name in after].append(name)
    return {new[0]: old[0] for old, new in by_name.values() if len(old) == len(new) == 1}


def cxx_expression(text: str) -> str:
    """A demangled name or type as source code can spell it."""
    return text.replace(f"{_ANONYMOUS}::", "")


@lru_cache(maxsize=1 << 16)
def _scopes(symbol: str) -> tuple[tuple[int, ...], int]:
    """Where each scope of the qualified name starts, and where its template arguments do."""
    name = qualified_name(symbol)
    tokens = _top_level(name)
    starts = (0, *(at + 2 for at, token in tokens if token == "::"))
    arguments = [at for at, token in tokens if token == "<" and at > starts[-1]]
    return starts, arguments[0] if arguments else len(name)


def base_name(symbol: str) -> str:
    """`quantize`"""
    starts, arguments = _scopes(symbol)
    return _ABI_TAG.sub("", qualified_name(symbol)[starts[-1] : arguments])


def split_variant(name: str) -> tuple[str, str]:
    """A Triton kernel's own name, and its configuration. Any other name has none."""
    match = name.endswith(">") and "num_warps=" in name and _VARIANT.fullmatch(name)
    return (match[1], match[2]) if match else (name, "")


def template_arguments(symbol: str) -> str:
    """`<float>`, or nothing."""
    return qualified_name(symbol)[_scopes(symbol)[1] :]


def _items(bracketed: str) -> list[str]:
    """Of a list, without what each has in brackets of its own."""
    listed, shorter = "", bracketed[1:-1]
    while shorter != listed:
        listed, shorter = shorter, re.sub(r"<[^<>]*>|\([^()]*\)", "", shorter)
    return [text.strip() for text in listed.split(",")] if listed else []


def parameter_types(symbol: str) -> list[str]:
    """Without their template arguments. A name that is not mangled has none."""
    return _items(parameter_list(symbol))


def template_numbers(symbol: str) -> list[int | None]:
    """Each template argument's value, or None where it is no whole number."""
    texts = _items(template_arguments(symbol))
    numbers = (re.fullmatch(r"(-?\d+)[ul]*|(true)|false", text) for text in texts)
    return [match and int(match[1] or bool(match[2])) for match in numbers]


def family_name(symbol: str) -> str:
    """`ns::quantize<*>`: one name, and a valid glob, for all the instances of a template."""
    name, (_, arguments) = qualified_name(symbol), _scopes(symbol)
    return name if arguments == len(name) else f"{name[:arguments]}<*>"


def template_name(symbol: str) -> str:
    """`ns::Gemm::run`: without the template arguments of any of its scopes."""
    name, shorter = "", _ABI_TAG.sub("", qualified_name(symbol))
    while shorter != name:
        name, shorter = shorter, re.sub(r"<[^<>]*>", "", shorter)
    return name


def shorten(name: str, width: int = 90) -> str:
    """Cut out the middle of a long name."""
    if len(name) <= width:
        return name
    name = re.sub(r"\b\w+::|\(anonymous namespace\)::", "", _ABI_TAG.sub("", name))
    tail = width // 3
    return name if len(name) <= width else f"{name[: width - tail - 3]}...{name[-tail:]}"


def _without_tags(text: str) -> str:
    return _ABI_TAG.sub("", text) if "[abi:" in text else text


def _comparable(text: str) -> str:
    text = text.replace(" ", "")
    return _TYPE_ALIASES.sub("", text) if "__" in text else text


class KernelFilter:
    """Globs on function names. Without any, it matches everything."""

    def __init__(self, globs: Iterable[str] = (), *, ignore_case: bool = False) -> None:
        self.globs = tuple(dict.fromkeys(globs))
        self._flags = re.I if ignore_case else 0
        # Each is filed under a text that all of its matches hold, so that most are never tried.
        self._by_clue: dict[str, list[str]] = {}
        for glob in self.globs:
            clue = "" if ignore_case else max(re.split(r"[*?]", _demangled_glob(glob)), key=len)
            self._by_clue.setdefault(clue, []).append(glob)
        self._clue_lengths = set(map(len, self._by_clue))
        self._known: dict[str, tuple[str, ...]] = {}
        self._symbols: frozenset[str] | None = None

    @staticmethod
    @lru_cache(maxsize=16)
    def shared(globs: tuple[str, ...]) -> KernelFilter:
        return KernelFilter(globs)

    def only(self, symbols: Iterable[str]) -> KernelFilter:
        """The same filter, narrowed to these exact symbols."""
        narrowed = KernelFilter(self.globs)
        narrowed._symbols = frozenset(symbols)
        return narrowed

    def __bool__(self) -> bool:
        return bool(self.globs)

    def matches(self, symbol: str) -> bool:
        if self._symbols is not None:
            return symbol in self._symbols
        return not self.globs or bool(self.matching_globs(symbol))

    def matching_globs(self, symbol: str) -> tuple[str, ...]:
        if not self.globs:
            return ()
        if symbol not in self._known:
            likely = (glob for clue in self._clues_in(symbol) for glob in self._by_clue[clue])
            self._known[symbol] = tuple(glob for glob in likely if self._matches(glob, symbol))
        return self._known[symbol]

    def _clues_in(self, symbol: str) -> list[str]:
        name = f"void {signature(symbol)}"
        spellings = {symbol, name, cxx_expression(name), _without_tags(name)}
        text = "\n".join({symbol, *map(_comparable, spellings)})
        if len(self._by_clue) <= _FEW_CLUES:
            return [clue for clue in self._by_clue if clue in text]
        pieces = {text[at : at + n] for n in self._clue_lengths for at in range(len(text))}
        return sorted(piece for piece in pieces if piece in self._by_clue)

    def _matches(self, glob: str, symbol: str) -> bool:
        mangled, demangled = _regexes(glob, self._flags)
        return bool(mangled.fullmatch(symbol) or any(map(demangled.fullmatch, _spellings(symbol))))


class KernelIndex(Generic[_Item]):
    """Finds the items whose filters match a function, without trying each one."""

    def __init__(self, entries: Iterable[tuple[KernelFilter, _Item]]) -> None:
        self._by_glob: dict[str, list[tuple[int, _Item]]] = {}
        self._for_all: dict[int, _Item] = {}
        for position, (kernels, item) in enumerate(entries):
            for glob in kernels.globs:
                self._by_glob.setdefault(glob, []).append((position, item))
            if not kernels:
                self._for_all[position] = item
        self.globs = KernelFilter(self._by_glob)

    def lookup(self, symbol: str | None) -> list[_Item]:
        """In the order that they were given. Without a symbol, those that are for all."""
        if not (globs := self.globs.matching_globs(symbol) if symbol else ()):
            return list(self._for_all.values())
        found = dict(self._for_all)
        for glob in globs:
            found.update(self._by_glob[glob])
        return [found[position] for position in sorted(found)]


def _demangled_glob(glob: str) -> str:
    return _comparable(_VOLATILE_SCOPE.sub("", glob))


@cache
def _regexes(glob: str, flags: int) -> tuple[re.Pattern[str], re.Pattern[str]]:
    return glob_regex(glob, flags), glob_regex(_demangled_glob(glob), flags)


def _spellings(symbol: str) -> set[str]:
    name, parameters = qualified_name(symbol), parameter_list(symbol)
    starts, arguments = _scopes(symbol)
    spellings: set[str] = set()
    for start in starts:
        for text in (name[start:], name[start:] + parameters, name[start:arguments]):
            spellings.update(map(_comparable, {text, cxx_expression(text), _without_tags(text)}))
    return spellings | {_comparable(f"void {name}{parameters}")}
