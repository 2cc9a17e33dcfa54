"""The marks in isa/library.toml fit the maths library of the nvcc that is here."""

import sassprobe
from sassprobe.analysis.body import Body
from sassprobe.analysis.roles import Role
from sassprobe.isa.tables import read_table


def test_each_slow_path_is_known_and_no_other_loop_is_left(made_once, nvcc):
    paths = read_table("library")
    text = "".join(
        f"__global__ void {name}(float* p, float x, float y) {{ *p = {marks['call']}; }}\n"
        for name, marks in paths.items()
    )
    source = made_once("library.cu", text, lambda path: path.write_text(text))
    for function in sassprobe.load(nvcc("a.cubin", f"-cubin -arch=sm_90 {source}")).functions:
        body = Body(function._function)
        roles = {body.loops.of(loop) for loop in body.forest.loops}
        assert roles == {Role.SLOW_PATH}, f"add the marks of CUDA {body.function.cuda}"
