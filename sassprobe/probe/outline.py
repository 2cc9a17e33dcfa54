"""Where a source's comments and declarations are.

This is no C++ parser, and need not be: it only finds the lines of each function's head. Which
compiled functions those lines define is something that the compiler says.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from typing import NamedTuple

Branch = tuple[int, ...]  # the offset of the #if, #elif or #else of each open conditional

_COMMENT = r"(?P<comment>//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z))"
_TOKEN = re.compile(
    _COMMENT
    + r"""|(?P<hash>^[ \t]*\#(?:\\\n|"(?:\\.|[^"\\\n])*"|/\*.*?\*/|/(?![/*])|[^\n/])*)
    |(?:u8|[uUL])?R"(?P<fence>[^\s()\\]{0,16})\(.*?\)(?P=fence)"
    |"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\d[\w'.]*|[\w$]+|::|->|\S""",
    re.S | re.M | re.X,
)
_PTX_TOKEN = re.compile(
    _COMMENT
    + r"""|"[^"\n]*"|[{}]|(?P<linkage>\.(?:visible|weak|extern)\s+)?
    \.(?P<kind>entry|func)\b\s*(?:\([^()]*\)\s*)?(?P<name>[\w$%]+)(?:[^{;/]|//[^\n]*|/\*.*?\*/)*""",
    re.S | re.X,
)
_NOT_A_NAME = re.compile(r"__\w+__|alignas|decltype|noexcept|throw|requires|explicit|sizeof")
_NOT_A_SCOPE = {"void", "int", "float", "double", "unsigned", "bool", "auto", "struct", "class"}
_ACCESS = {"public", "private", "protected"}
_CLASS_KEYS = {"struct", "class", "union"}
_FUNCTION_ENDINGS = {")", "const", "noexcept", "override", "final", "&"}


class Token(NamedTuple):
    text: str
    offset: int


class Comment(NamedTuple):
    text: str
    offset: int
    branch: Branch
    disabled: bool  # inside `#if 0`
    in_body: bool


@dataclass(eq=False)
class Declaration:
    head_end: int  # the offset of its `{` or `;`
    branch: Branch
    kind: str = "other"  # or "kernel", "device", "function" (either), "macro" or "prototype"
    name: str | None = None
    scope: tuple[str, ...] = ()
    parameters: str = ""
    specifiers_at: int = 0  # where an attribute can go
    end: int | None = None  # just past its body
    is_plain: bool = True  # neither a template nor a member
    is_template: bool = False

    is_specialised: bool = False  # it, or a class around it, is one case of a template
    qualifiers: tuple[str, ...] = ()  # the `a::b::` before its name, without template arguments
    is_exported: bool = False  # PTX only: it has a linkage directive

    @property
    def parameter_names(self) -> list[str]:
        """The last name in each, which is its type's if it has none of its own."""
        flat, shorter = "", self.parameters
        while shorter != flat:
            flat, shorter = (
                shorter,
                re.sub(r"<[^<>]*>|\([^()]*\)|\[[^][]*\]|\{[^{}]*\}", "", shorter),
            )
        words = (re.findall(r"\w+", part.partition("=")[0]) for part in flat.split(","))
        return [names[-1] for names in words if names]


@dataclass
class Outline:
    text: str
    comments: list[Comment] = field(default_factory=list)
    declarations: list[Declaration] = field(default_factory=list)
    guard: Branch = ()  # the include guard, which is no real condition

    def __post_init__(self) -> None:
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", self.text))]

    def line_at(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset)

    def has_code_before(self, offset: int) -> bool:
        before = self.text[self._line_starts[self.line_at(offset) - 1] : offset]
        return bool(re.sub(r"/\*.*?\*/", "", before).strip())


class _Scope(NamedTuple):
    name: str
    is_class: bool = False
    is_specialised: bool = False


@dataclass
class _State:
    scopes: tuple[_Scope, ...] = ()
    head: tuple[Token, ...] = ()
    parentheses: int = 0
    braces: int = 0  # open within a body or an initialiser
    function: Declaration | None = None


class _Scanner:
    def __init__(self, text: str) -> None:
        self.outline = Outline(text)
        self._state = _State()
        self._conditionals: list[tuple[int, bool, _State]] = []
        self._macros: dict[str, str] = {}

    @property
    def _branch(self) -> Branch:
        return tuple(offset for offset, _, _ in self._conditionals)

    def scan(self) -> Outline:
        disabled = False
        for match in _TOKEN.finditer(self.outline.text):
            if match["comment"]:
                in_body = bool(self._state.braces or self._state.parentheses)
                comment = Comment(match[0], match.start(), self._branch, disabled, in_body)
                self.outline.comments.append(comment)
            elif match["hash"]:
                self._preprocessor(match[0].strip()[1:].strip(), match.start())
                disabled = any(is_off for _, is_off, _ in self._conditionals)
            elif not disabled:
                self._token(Token(match[0], match.start()))
        if self._state.head:
            self._declare(len(self.outline.text), has_body=False)
        return self.outline

    def _preprocessor(self, line: str, offset: int) -> None:
        word = re.split(r"\W", line, maxsplit=1)[0]
        rest = line[len(word) :].strip()
        is_off = word in ("if", "elif") and bool(re.fullmatch(r"\(?\s*(0|false)\s*\)?", rest))
        if word in ("if", "ifdef", "ifndef"):
            guards = r"#\s*ifndef\s+(\w+)\s+#\s*define\s+\1\b"
            if not self._conditionals and re.match(guards, self.outline.text[offset:].lstrip()):
                self.outline.guard = self.outline.guard or (offset,)
            self._conditionals.append((offset, is_off, _State(**vars(self._state))))
        elif word.startswith("el") and self._conditionals:
            # Each arm starts from the same state, as two heads may share one body.
            saved = self._conditionals.pop()[2]
            self._conditionals.append((offset, is_off, saved))
            self._state = _State(**vars(saved))
        elif word == "endif" and self._conditionals:
            self._conditionals.pop()
        elif word == "define" and (name := re.match(r"\w+", rest)):
            self._macros[name[0]] = self._macros.get(name[0], "") + rest[name.end() :]

    def _token(self, token: Token) -> None:
        state, text = self._state, token.text
        if state.braces:
            state.braces += (text == "{") - (text == "}")
            if not state.braces and state.function:
                state.function.end, state.function = token.offset + 1, None
            return
        if not state.parentheses and self._is_macro_statement(token):
            self._declare(state.head[-1].offset, has_body=False)
        is_nested = state.parentheses or (text == "{" and _expects_an_expression(state.head))
        opening, closing = ("({", ")}") if is_nested else ("(", ")")
        state.parentheses = max(0, state.parentheses + (text in opening) - (text in closing))
        if is_nested or text not in ("{", "}", ";"):
            is_label = text == ":" and not _ACCESS.isdisjoint(_texts(state.head[-1:]))
            state.head = () if is_label else (*state.head, token)
        elif text == "{":
            self._open_brace(token)
        else:
            if state.head or text == "}":
                self._declare(token.offset, has_body=False)
            if text == "}":
                state.scopes = state.scopes[:-1]

    def _is_macro_statement(self, following: Token) -> bool:
        """`DEFINE_KERNEL(k)` needs no semicolon, so it shows by its braces or by a gap after it."""
        head = self._state.head
        if not _is_invocation(head) or following.text in ("{", ";"):
            return False
        gap = self.outline.text[head[-1].offset : following.offset]
        return "{" in self._macros.get(head[0].text, "") or bool(re.search(r"\n\s*\n|//", gap))

    def _open_brace(self, brace: Token) -> None:
        state = self._state
        words = _texts(_after_prefixes(state.head))
        is_class = not _CLASS_KEYS.isdisjoint(words) and words[-1] not in _FUNCTION_ENDINGS
        if "namespace" in words or (not words and state.head):
            name = "".join(words[words.index("namespace") + 1 :]) if words else ""
            state.scopes += (_Scope(name),)
        elif is_class and not {"->", "enum", "="}.intersection(words):
            named = words[: words.index(":", 1)] if ":" in words[1:] else words
            path = _path_ending_at(named, len(named) - 1 - (named[-1] == "final"))
            state.scopes += (_Scope("::".join(path), True, "<" in named),)
        else:
            state.braces = 1
            if _name_and_parameters(_after_prefixes(state.head)):
                state.function = self._declare(brace.offset, has_body=True)
                return
        self.outline.declarations.append(Declaration(brace.offset, self._branch))
        state.head = ()

    def _declare(self, head_end: int, has_body: bool) -> Declaration:
        state = self._state
        head, state.head = state.head, ()
        declaration = Declaration(head_end, self._branch)
        self.outline.declarations.append(declaration)
        tokens = _after_prefixes(head)
        found = _name_and_parameters(tokens)
        if not found:
            return declaration
        name, opening, closing = found
        declaration.specifiers_at = tokens[0].offset
        declaration.scope = tuple(scope.name for scope in state.scopes if scope.name)
        words = set(_texts(tokens))
        for _ in range(3):
            macros = [self._macros[word] for word in words if word in self._macros]
            words.update(re.findall(r"\w+", " ".join(macros)))
        if _is_invocation(tokens):
            declaration.kind = "macro"
        elif not has_body:
            declaration.kind = "prototype"
        else:
            is_kernel, is_device = "__global__" in words, "__device__" in words
            declaration.kind = "kernel" if is_kernel else "device" if is_device else "function"
            declaration.name = tokens[name].text
            declaration.parameters = " ".join(_texts(tokens[opening + 1 : closing]))
            declaration.qualifiers = _path_ending_at(_texts(tokens), name)[:-1]
            declaration.is_specialised = _texts(head[:3]) == ["template", "<", ">"] or any(
                scope.is_specialised for scope in state.scopes
            )
            declaration.is_template = "template" in _texts(head)
            declaration.is_plain = not (
                declaration.is_template
                or any(scope.is_class for scope in state.scopes)
                or tokens[name - 1].text == "::"
                or declaration.name == "operator"
            )
        return declaration


def _texts(tokens: tuple[Token, ...]) -> list[str]:
    return [token.text for token in tokens]


def _path_ending_at(words: list[str], last: int) -> tuple[str, ...]:
    """The names in `a::B<int>::f`, read backwards from its last word."""
    names: list[str] = []
    depth = 0
    for at in range(last, -1, -1):
        word = words[at]
        depth += (word == ">") - (word == "<")
        if depth or word in ("<", "::"):
            continue
        if not word.isidentifier() or (names and word in _NOT_A_SCOPE):
            break
        names.insert(0, word)
        if words[at - 1 : at] != ["::"]:
            break
    return tuple(names)


def _closing(tokens: tuple[Token, ...], start: int, brackets: str) -> int:
    depth = 0
    for index in range(start, len(tokens)):
        depth += (tokens[index].text == brackets[0]) - (tokens[index].text == brackets[1])
        if depth == 0:
            return index
    return len(tokens)


def _expects_an_expression(head: tuple[Token, ...]) -> bool:
    """Whether a brace here is part of a template's head, as in `<int N = int{4}>`."""
    outer = " ".join(_texts(head))
    while (shorter := re.sub(r" ?\([^()]*\)", " @", outer)) != outer:
        outer = shorter
    if re.search(r"(?:requires|[&|]) requires(?: @)?$", outer):
        return True
    is_open = outer.count("<") > outer.replace("->", "").count(">")
    return is_open and "operator" not in outer and not outer.endswith(("@", "const", "noexcept"))


def _is_invocation(tokens: tuple[Token, ...]) -> bool:
    return (
        len(tokens) > 2
        and (tokens[1].text, tokens[-1].text) == ("(", ")")
        and not _NOT_A_NAME.fullmatch(tokens[0].text)
        and _closing(tokens, 1, "()") == len(tokens) - 1
    )


def _after_prefixes(tokens: tuple[Token, ...]) -> tuple[Token, ...]:
    """Without `template <...>`, `extern "C"` and `[[...]]`."""
    while len(tokens) > 1:
        first, second = tokens[0].text, tokens[1].text
        if (first, second) == ("template", "<"):
            tokens = tokens[_closing(tokens, 1, "<>") + 1 :]
        elif first == "extern" and second.startswith('"'):
            tokens = tokens[2:]
        elif first == second == "[":
            tokens = tokens[_closing(tokens, 0, "[]") + 1 :]
        else:
            break
    return tokens


def _name_and_parameters(tokens: tuple[Token, ...]) -> tuple[int, int, int] | None:
    """The indices of a function's name and of the brackets around its parameters."""
    found, name, index = None, None, 0
    while index < len(tokens):
        text = tokens[index].text
        in_operator = name is not None and tokens[name].text == "operator"
        if (text == "=" and not in_operator) or (found and text in (":", "->", "requires")):
            break
        if text == "(":
            closing = _closing(tokens, index, "()")
            if name is not None and not _NOT_A_NAME.fullmatch(tokens[name].text):
                found = (name, index, closing)
            name, index = None, closing
        elif text == "<" and not in_operator:
            index = _closing(tokens, index, "<>")
        elif not in_operator:
            name = index if text.isidentifier() else None
        index += 1
    return found


def outline_cuda(text: str) -> Outline:
    return _Scanner(text).scan()


def outline_ptx(text: str) -> Outline:
    outline, depth = Outline(text), 0
    for match in _PTX_TOKEN.finditer(text):
        if match["comment"]:
            outline.comments.append(Comment(match[0], match.start(), (), False, depth > 0))
        elif match["name"]:
            for comment in re.finditer(_COMMENT, match[0], re.S):
                at = match.start() + comment.start()
                outline.comments.append(Comment(comment[0], at, (), False, True))
            kind = "kernel" if match["kind"] == "entry" else "device"
            outline.declarations.append(
                Declaration(
                    match.end(),
                    (),
                    kind if text.startswith("{", match.end()) else "prototype",
                    match["name"],
                    specifiers_at=match.start(),
                    is_exported=bool(match["linkage"]),
                )
            )
        else:
            depth += (match[0] == "{") - (match[0] == "}")
    return outline
