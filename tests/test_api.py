import pytest

import sassprobe


def test_the_public_names():
    assert [getattr(sassprobe, name).__name__ for name in sassprobe.__all__] == [
        *["CheckFailed", "Function", "Instruction", "Loop", "Module", "SassprobeError"],
        *["compile", "load"],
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
