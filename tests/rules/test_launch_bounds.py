"""A block that the kernel's own record rules out gives no figure."""

import pytest

PTX = """\
    .version 8.0
    .target sm_90
    .address_size 64
    .visible .entry k(.param .u64 p) {bound} {{
      .reg .b64 a, b; .reg .b32 t;
      ld.param.u64 a, [p]; mov.u32 t, %tid.x; mad.wide.u32 b, t, 4, a; st.global.u32 [b], t;
    }}
    """


@pytest.mark.parametrize(
    ("bound", "fitting", "refused"),
    [(".maxntid 128", "32,2", "256"), (".reqntid 128", "128", "64")],
)
def test_a_block_that_cannot_be_launched(write, check, cli, bound, fitting, refused):
    path, rules = write("k.ptx", PTX.format(bound=bound)), ("forbid STG[sectors > 4]", "expect STG")
    assert check(path, *rules, options=f"--arch 90 --block {fitting}").code == 0
    lanes, plain = check(path, *rules, options=f"--arch 90 --block {refused}").results()
    assert (lanes["status"], plain["status"]) == ("error", "pass")
    assert f"cannot be launched with a block of {refused}" in lanes["message"]
    for command in (["lint"], ["cycles"], ["show", "--annotate"]):
        assert "cannot be launched" in cli(*command, path, "--arch", "90", "--block", refused).text
