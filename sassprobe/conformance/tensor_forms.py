"""The tensor instructions under test. The PTX of each reads r0 and up, and writes d0 and up."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

from sassprobe.conformance.forms import BLOCK, KERNEL, Part, TensorForm
from sassprobe.isa.arch import Arch

BITS = {"f64": 64, "f32": 32, "s32": 32, "tf32": 32, "f16": 16, "bf16": 16, "s4": 4, "u4": 4}
BITS |= {"b1": 1, **dict.fromkeys(("s8", "u8", "e4m3", "e5m2", "e3m2", "e2m3", "e2m1"), 8)}
TILE_WORDS = 40  # each thread's part of what is copied to shared memory


def _since(sm: int) -> range:
    return range(sm, 1000)


def _like_hopper(factor: str) -> range:
    """The archs that add such products as Hopper does. From sm_120, FP8 is not widened first."""
    if factor in ("f16", "bf16", "tf32"):
        return _since(90)
    return range(90, 120) if factor.startswith("e") else _since(0)


def _vector(name: str, first: int, count: int) -> str:
    return "{" + ", ".join(f"{name}{first + number}" for number in range(count)) + "}"


def _mma(
    shape: tuple[int, int, int],
    types: str,
    since: int,
    options: str = "",
    selector: int | None = None,
) -> TensorForm:
    """`types` are those of the sum and the two factors. A selector makes it sparse."""
    (m, n, k), (total, a, b) = shape, types.split()
    stored = k if selector is None else k // 2
    parts = [Part(a, m * stored * BITS[a] // 1024), Part(b, n * k * BITS[b] // 1024)]
    parts += [Part(total, m * n * BITS[total] // 1024)]
    name = "mma" if selector is None else "mma.sp::ordered_metadata"
    name += f".sync.aligned.m{m}n{n}k{k}.row.col.{total}.{a}.{b}.{total}{options}"
    left, right, sums = (part.words for part in parts)
    if total == "f64":
        doubles = range((left + right + sums) // 2)
        lines = [f"mov.b64 x{i}, {_vector('r', 2 * i, 2)};" for i in doubles]
        spans = (0, left // 2), (left // 2, right // 2), ((left + right) // 2, sums // 2)
        operands = [_vector("y", 0, sums // 2), *(_vector("x", *span) for span in spans)]
        lines += [f"{name} {', '.join(operands)};"]
        lines += [f"mov.b64 {_vector('d', 2 * i, 2)}, y{i};" for i in range(sums // 2)]
        return TensorForm(name, "mma", _since(since), tuple(parts), sums, "\n".join(lines))
    spans = (0, left), (left, right), (left + right, sums)
    operands = [_vector("d", 0, sums), *(_vector("r", *span) for span in spans)]
    text = name
    if selector is not None:
        parts += [Part("whole metadata" if a == "tf32" else "metadata", 1)]
        operands += [f"r{left + right + sums}", str(selector)]
        text += f" {selector}"
    ptx = f"{name} {', '.join(operands)};"
    archs = range(120, 122) if "kind" in options else _since(since)
    return TensorForm(text, "mma", archs, tuple(parts), sums, ptx, _like_hopper(a))


def _real_mmas() -> Iterator[TensorForm]:
    for types, since in (("f32 f16 f16", 75), ("f16 f16 f16", 75), ("f32 bf16 bf16", 80)):
        yield _mma((16, 8, 8), types, since)
        yield _mma((16, 8, 16), types, 80)
        yield from (_mma((16, 8, 16), types, 80, selector=selector) for selector in (0, 3))
        yield from (_mma((16, 8, 32), types, 80, selector=selector) for selector in (0, 1))
    for k, selector in ((4, None), (8, None), (8, 0), (8, 2), (16, 0), (16, 1)):
        yield _mma((16, 8, k), "f32 tf32 tf32", 80, selector=selector)
    for types, k in product(("f32 e4m3 e4m3", "f32 e5m2 e4m3", "f16 e4m3 e5m2"), (16, 32)):
        yield _mma((16, 8, k), types, 89)
    yield _mma((16, 8, 64), "f32 e4m3 e5m2", 89, selector=0)
    for types in ("f32 e3m2 e2m1", "f32 e2m1 e2m3", "f16 e2m3 e4m3"):
        yield _mma((16, 8, 32), types, 120, ".kind::f8f6f4")
    for rounding in ("", ".rz", ".rm", ".rp"):
        yield _mma((8, 8, 4), "f64 f64 f64", 80, rounding)
    yield from (_mma((16, 8, k), "f64 f64 f64", 90) for k in (4, 8, 16))


def _integer_mmas() -> Iterator[TensorForm]:
    for bits, signs, options in ((8, "ss", ""), (8, "us", ".satfinite"), (8, "su", ".satfinite"),
                                 (4, "su", ""), (4, "ss", ".satfinite")):  # fmt: skip
        types, k = f"s32 {signs[0]}{bits} {signs[1]}{bits}", 128 // bits
        yield _mma((8, 8, k), types, 75, options)
        yield from (_mma((16, 8, depth), types, 80, options) for depth in (k, 2 * k))
        yield _mma((16, 8, 2 * k), types, 80, options, selector=int(not options))
        yield _mma((16, 8, 4 * k), types, 80, options, selector=0)
    for shape, logic in product(((8, 8, 128), (16, 8, 128), (16, 8, 256)), ("and", "xor")):
        since = 75 if (shape[0], logic) == (8, "xor") else 80
        yield _mma(shape, "s32 b1 b1", since, f".{logic}.popc")


def _moves() -> Iterator[TensorForm]:
    row, tile = Part("row", 1), Part("s32", TILE_WORDS)
    for count, order in product((1, 2, 4), ("", ".trans")):
        shape = f"sync.aligned.m8n8.x{count}{order}.shared.b16"
        load = f"add.u32 at, base, r0;\nldmatrix.{shape} {_vector('d', 0, count)}, [at+16];"
        yield TensorForm(f"ldmatrix.{shape}", "ldmatrix", _since(75), (row, tile), count, load)
        store = f"add.u32 at, base, r0;\nstmatrix.{shape} [at], {_vector('r', 1, count)};\n"
        store += f"bar.sync 0;\nld.shared.v4.b32 {_vector('d', 0, 4)}, [mine];"
        parts = (row, Part("s32", count), tile)
        yield TensorForm(f"stmatrix.{shape}", "ldmatrix", _since(90), parts, 4, store)
    name = "movmatrix.sync.aligned.m8n8.trans.b16"
    yield TensorForm(name, "ldmatrix", _since(75), (Part("s32", 1),), 1, f"{name} d0, r0;")


def _wgmma(
    types: str,
    immediates: str = "",
    n: int = 16,
    in_registers: bool = False,
    options: str = "",
    selector: int | None = None,
) -> TensorForm:
    """The immediates are the factors' signs, and then whether each is transposed."""
    total, a, b = types.split()
    k, sums = (256 if selector is None else 512) // BITS[a], n * BITS[total] // 64
    name = "wgmma.mma_async" + ("" if selector is None else ".sp")
    name += f".sync.aligned.m64n{n}k{k}.{total}.{a}.{b}{options}"
    parts = (Part("descriptor", 2), Part("descriptor", 2), Part("truth", 1), Part(a, 4))
    metadata = Part("whole metadata" if a == "tf32" else "metadata", 1)
    operands = [_vector("d", 0, sums), _vector("r", 5, 4) if in_registers else "x0", "x1"]
    operands += [] if selector is None else ["r9", str(selector)]
    operands += ["adds", *immediates.split()]
    lines = ["shr.u32 at, base, 4;", "add.u32 r0, r0, at;", "add.u32 r2, r2, at;"]
    lines += ["mov.b64 x0, {r0, r1};", "mov.b64 x1, {r2, r3};", "setp.ne.u32 adds, r4, 0;"]
    lines += [f"mov.b32 d{word}, r{10 + word};" for word in range(sums)]
    lines += ["fence.proxy.async;", "bar.sync 0;", "wgmma.fence.sync.aligned;"]
    lines += [f"{name} {', '.join(operands)};", "wgmma.commit_group.sync.aligned;"]
    lines += ["wgmma.wait_group.sync.aligned 0;"]
    words = [name, "registers" if in_registers else "shared", *immediates.split()]
    text = " ".join(words + ([] if selector is None else [f"selector {selector}"]))
    all_parts = (*parts, metadata, Part(total, sums), Part(b, TILE_WORDS))
    return TensorForm(text, "wgmma", range(90, 91), all_parts, sums, "\n".join(lines))


def _wgmmas() -> Iterator[TensorForm]:
    for immediates in ("1 1 0 0", "-1 1 1 0", "1 -1 0 1", "-1 -1 1 1"):
        yield _wgmma("f32 f16 f16", immediates)
    yield _wgmma("f32 f16 f16", "-1 1 0", in_registers=True)
    yield _wgmma("f16 f16 f16", "1 1 0 0")
    yield _wgmma("f16 f16 f16", "1 1 1", n=136, in_registers=True)
    yield _wgmma("f32 bf16 bf16", "1 1 0 0", n=24)
    yield _wgmma("f32 bf16 bf16", "1 -1 1", n=8, in_registers=True)
    yield _wgmma("f32 tf32 tf32", "1 -1")
    yield _wgmma("f32 tf32 tf32", "1 1", n=8, in_registers=True)
    for types in ("f32 e4m3 e4m3", "f32 e5m2 e5m2", "f16 e4m3 e5m2"):
        yield _wgmma(types, "1 1")
    yield _wgmma("f32 e5m2 e4m3", "-1 1", n=8, in_registers=True)
    yield _wgmma("s32 s8 u8")
    yield _wgmma("s32 u8 s8", n=8, in_registers=True, options=".satfinite")
    yield _wgmma("s32 b1 b1", options=".and.popc")
    yield _wgmma("s32 b1 b1", n=8, in_registers=True, options=".and.popc")
    yield _wgmma("f32 f16 f16", "1 1 0 0", selector=0)
    yield _wgmma("f32 bf16 bf16", "1 -1 1 1", selector=1)
    yield _wgmma("f16 f16 f16", "1 1 0", in_registers=True, selector=1)
    yield _wgmma("f32 tf32 tf32", "1 1", n=8, selector=1)
    yield _wgmma("f32 e4m3 e5m2", "1 1", n=8, selector=0)
    yield _wgmma("s32 s8 s8", n=8, in_registers=True, options=".satfinite", selector=0)


def forms_for(arch: Arch) -> list[TensorForm]:
    forms = (*_moves(), *_real_mmas(), *_integer_mmas(), *_wgmmas())
    return [form for form in forms if arch.number in form.archs]


def _block(form: TensorForm, first_read: int, first_written: int) -> list[str]:
    """The two places are in words, from the start of the thread's row and of its results."""
    lines = ["{", f".reg .b32 r<{form.row_words}>, d<{form.results}>;"]
    lines += [f"ld.global.b32 r{n}, [p+{4 * (first_read + n)}];" for n in range(form.row_words)]
    if form.parts[-1].words == TILE_WORDS:
        lines += ["bar.sync 0;"]
        for word in range(0, TILE_WORDS, 4):
            vector = _vector("r", form.row_words - TILE_WORDS + word, 4)
            lines += [f"st.shared.v4.b32 [mine+{4 * BLOCK * word}], {vector};"]
        lines += ["bar.sync 0;"]
    stores = (f"st.global.b32 [q+{4 * (first_written + n)}], d{n};" for n in range(form.results))
    return [*lines, form.ptx, *stores, "}"]


def target_for(arch: Arch) -> Arch:
    """Some of the forms are specific to their arch."""
    return Arch.parse(f"sm_{arch.number}{'a' if arch.number >= 90 else ''}")


def module(forms: Sequence[TensorForm], arch: Arch) -> str:
    """A thread's row is those of all the forms. Each form has room for the most results of any."""
    room = max(form.results for form in forms)
    version = "8.7" if arch.number in (75, 80, 86, 87, 89, 90, 100, 120) else "9.0"
    lines = [
        f".version {version}",
        f".target {target_for(arch)}",
        ".address_size 64",
        f".entry {KERNEL}(.param .b64 rows, .param .b64 results) .reqntid {BLOCK} {{",
        ".reg .b32 at, base, mine, thread;",
        ".reg .b64 x<16>, y<4>, p, q;",
        ".reg .pred adds;",
        f".shared .align 1024 .b32 tile[{BLOCK * TILE_WORDS}];",
        "mov.u32 base, tile;",
        "mov.u32 thread, %tid.x;",
        "mad.lo.u32 mine, thread, 16, base;",
        "mov.u32 at, %ctaid.x;",
        f"mad.lo.u32 at, at, {BLOCK}, thread;",
        "ld.param.b64 p, [rows];",
        f"mad.wide.u32 p, at, {4 * sum(form.row_words for form in forms)}, p;",
        "ld.param.b64 q, [results];",
        f"mad.wide.u32 q, at, {4 * room * len(forms)}, q;",
    ]
    first_read = 0
    for place, form in enumerate(forms):
        lines += _block(form, first_read, room * place)
        first_read += form.row_words
    return "\n".join([*lines, "ret;", "}"])
