import pytest

import sassprobe
from sassprobe.binary import code


def test_the_public_names():
    assert [getattr(sassprobe, name).__name__ for name in sassprobe.__all__] == [
        *["Change", "CheckFailed", "Diff", "Function", "Instruction", "Loop", "Module"],
        *["SassprobeError", "TensorMap", "compile", "diff", "load"],
    ]


def test_compile_select_and_check(data):
    quantize = sassprobe.compile(data / "kernels.cu", arch="sm_90").kernel("quantize<*>")
    assert quantize.check("expect F2I in loop", "limit spills <= 0") is quantize
    with pytest.raises(sassprobe.CheckFailed, match=r"(?s)forbid F2I: found 1.*kernels\.cu:6"):
        quantize.check("forbid F2I")
    assert [f.name for f in quantize.kernel("*short*").functions] == ["ops::quantize<short>"]


def test_load_bytes_and_read_a_function(cubin):
    module = sassprobe.load(cubin("kernels.cu").read_bytes())
    (staged,) = module.kernel("staged").check("expect BAR").functions
    assert (staged.arch, staged.shared, staged.spills, staged.count("LDS|STS")) == (
        "sm_90",
        256,
        0,
        2,
    )
    (sine,) = (i for i in staged.instructions if i.opcode == "MUFU")
    assert (sine.modifiers, sine.source[1]) == (("SIN",), 22)


def test_without_rules_a_module_is_held_to_its_directives(data):
    assert sassprobe.compile(data / "shapes.cu", arch="sm_90").check().functions


@pytest.mark.parametrize(
    "misuse",
    [
        lambda module: module.check(),
        lambda module: module.check("forbid F2IQ"),
        lambda module: module.check("forbid F2I on sm_75"),
        lambda module: module.check(["forbid F2I"]),
        lambda module: module.kernel("absent"),
        lambda module: module.kernel("copy4").kernel("staged"),
        lambda module: sassprobe.load(b""),
        lambda module: sassprobe.load(None),
    ],
)
def test_what_checks_nothing_is_an_error(cubin, misuse):
    with pytest.raises(sassprobe.SassprobeError):
        misuse(sassprobe.load(cubin("kernels.cu")))


def test_a_caution_is_a_python_warning(cubin):
    with pytest.warns(UserWarning, match="RED is called REDG"):
        sassprobe.load(cubin("kernels.cu"), arch=9.0).check("forbid RED")


SUM = """
// sass: forbid @fp64
__global__ void sum(float* x, int n) {
  #pragma unroll 1
  for (int i = 0; i < n; ++i) x[i] = x[i + 1] * 0.1f;
  x[n] = 0;
}
"""
PTX = """
.version 8.0
.target sm_80
.address_size 64
.entry SYMBOL(.param .u64 p) {
  .reg .b64 a; .reg .b32 x;
  ld.param.u64 a, [p];
  ld.global.b32 x, [a];
  cvt.rni.s32.f32 x, x;  // here
  st.global.b32 [a], x;
  ret;
}
"""


@pytest.mark.slow
def test_text_fails_with_its_own_lines():
    with pytest.raises(sassprobe.CheckFailed, match=r"F2F.*:5 +for \(int i = 0"):
        sassprobe.compile(SUM.replace("0.1f", "0.1"), arch="sm_90").check()
    with pytest.raises(sassprobe.CheckFailed, match=r"F2I.*:9 +cvt\.rni\.s32\.f32 x, x;  // here"):
        sassprobe.compile(PTX, arch="sm_90").check("forbid F2I")
    with pytest.raises(sassprobe.SassprobeError, match=r"\(1\): error"):
        sassprobe.compile("__global__ void k() { oops; }" + " " * 5000, arch="sm_90")


def test_count_takes_scopes_and_a_function_has_a_listing():
    (function,) = sassprobe.compile(SUM, arch="sm_90").functions
    scopes = ("", " in main loop", " outside loop", " in loop with LDG")
    assert [function.count(f"STG{scope}") for scope in scopes] == [2, 1, 1, 1]
    assert "FMUL" in function.listing and "x[n] = 0;" in function.listing
    with pytest.warns(UserWarning, match="CONSTANT"):
        function.count("LDG.CONSTNT")
    for wrong in ("STG in loop with HMMA", "STG > 1"):
        with pytest.raises(sassprobe.SassprobeError):
            function.count(wrong)


def test_diff():
    old, worse, other = (
        sassprobe.compile(SUM.replace("0.1f", by), arch="sm_90") for by in ("0.1f", "0.1", "0.2f")
    )
    assert sassprobe.diff(old, old).check(strict=True).changes == []
    assert [change.state for change in sassprobe.diff(old, other).check().changes] == ["changed"]
    with pytest.raises(sassprobe.CheckFailed, match="CHANGED sum"):
        sassprobe.diff(old, other).check(strict=True)
    with pytest.raises(sassprobe.CheckFailed, match="FP64 instructions 0 ->"):
        sassprobe.diff(old, worse).check()
    assert "fp64" in sassprobe.diff(old, worse).changes[0].worse


@pytest.mark.parametrize("glob", ["scale", "__main__::scale", "scale(float)", "*abi:v1*"])
def test_numbas_names_need_no_abi_tags(glob):
    symbol = "_ZN8__main__5scaleB2v1B12cw51cXTLSUwvEf"
    module = sassprobe.compile(PTX.replace("SYMBOL", symbol), arch="sm_90")
    assert [function.symbol for function in module.kernel(glob).functions] == [symbol]


@pytest.mark.slow
@pytest.mark.parametrize("step", [1, -1])
def test_going_through_many_functions_starts_few_disassemblers(cubin, monkeypatch, step):
    runs, list_cubin = [], code.list_cubin
    monkeypatch.setattr(code, "list_cubin", lambda *given: runs.append(given) or list_cubin(*given))
    functions = sassprobe.load(cubin("lanes/patterns.cu")).functions
    assert all(function.count("EXIT") for function in functions[::step])
    assert len(runs) <= len(functions).bit_length() + 1 < len(functions) // 10
    assert len(runs[0][-1]) == 1  # whoever wants one kernel does not wait for the others
