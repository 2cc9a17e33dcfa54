"""Figures for lanes that step apart or run alone, and what an answer says that it assumed."""

import pytest

import sassprobe
from sassprobe.analysis import access_costs
from sassprobe.analysis.assumptions import Assumption
from sassprobe.analysis.body import Body
from sassprobe.analysis.lanes.domain import Unknown
from sassprobe.analysis.lanes.threads import Uniformity
from sassprobe.analysis.ssa import Site
from sassprobe.sass.kinds import Barrier, Space
from sassprobe.sass.launch import Block

UNKNOWN = None


@pytest.fixture(scope="module", params=["sm_80", pytest.param("sm_120", marks=pytest.mark.slow)])
def kernels(cubin, request):
    loaded = sassprobe.load(cubin("lanes/apart.cu", request.param))
    return {function.name: Body(function._function) for function in loaded.functions}


def figures(body, space, writes):
    measure = access_costs.conflicts if space is Space.SHARED else access_costs.sectors
    accesses = (access for access in body.accesses.in_space(space) if access.writes == writes)
    return [measure(body.lanes, access.site) for access in accesses]


@pytest.mark.parametrize(
    ("name", "space", "writes", "expected"),
    [
        ("sign_banks", Space.SHARED, False, UNKNOWN),
        ("diagonal", Space.GLOBAL, False, (4, 32)),
        ("own_trips", Space.GLOBAL, False, (4, 32)),
        ("rows_apart", Space.SHARED, True, (1, 1)),
        ("owner", Space.SHARED, True, (1, 1)),
        ("last_thread", Space.GLOBAL, True, (1, 1)),
        ("first_voter", Space.GLOBAL, True, (1, 1)),
        ("window", Space.GLOBAL, True, (1, 3)),
        ("bounded", Space.GLOBAL, True, (32, 32)),
        ("all_reduced", Space.GLOBAL, True, (1, 1)),
        ("all_reduced_doubles", Space.GLOBAL, True, (1, 1)),
        ("partly_reduced", Space.GLOBAL, True, UNKNOWN),
    ],
)
def test_a_figure(kernels, name, space, writes, expected):
    found = figures(kernels[name], space, writes)
    assert {UNKNOWN if isinstance(f, Unknown) else (f.low, f.high) for f in found} == {expected}


@pytest.mark.parametrize(
    ("name", "space", "reached"),
    [
        ("chosen_banks", Space.SHARED, 2),
        ("hashed_banks", Space.SHARED, 2),
        ("planes", Space.GLOBAL, 16),
    ],
)
def test_a_figure_that_a_run_reaches_is_not_ruled_out(kernels, name, space, reached):
    (found,) = figures(kernels[name], space, writes=False)
    assert isinstance(found, Unknown) or found.high >= reached


def test_a_sign_can_decide_a_loops_trips(kernels):
    body = kernels["sign_trips"]
    numbers = [
        n for n, operation in enumerate(body.operations) if isinstance(operation.kind, Barrier)
    ]
    assert any(body.divergence.is_divergent(site) for n in numbers for site in body.ssa.sites(n))


def test_a_figure_carries_its_assumptions(kernels):
    (bounded,) = figures(kernels["bounded"], Space.GLOBAL, writes=True)
    assert bounded.assumptions == Assumption.ALIGNED_POINTERS | Assumption.FULL_WARPS
    (unconditional,) = figures(kernels["all_reduced"], Space.GLOBAL, writes=False)
    assert unconditional.assumptions == Assumption.ALIGNED_POINTERS


def test_a_value_carries_its_assumptions(body):
    code = body("""S2R R0, SR_TID.X; IADD3 R2, R0, c[0x0][0x214], RZ; SHF.R.U32.HI R3, RZ, 0x2, R2;
        VIADD R4, R3, 0x1; EXIT""")
    end = Site(1, 4)
    assert code.lanes.value(end, 2).assumptions == Assumption.BLOCK
    assert code.with_block(Block(64)).lanes.value(end, 4).assumptions == Assumption.NO_WRAP


def test_predicates_that_are_saved_in_a_register_come_back(body):
    code = body("""S2R R0, SR_TID.X; LDG.E R2, [R0.64]; MOV R3, c[0x0][0x214];
        ISETP.LT.AND P0, PT, R0, 0x8, PT; ISETP.LT.AND P1, PT, R2, RZ, PT;
        ISETP.LT.AND P2, PT, R3, RZ, PT; P2R R4, PR, RZ, 0x7; R2P PR, R4, 0x7; EXIT""")
    exact, by_data, uniform = (code.lanes.value(Site(1, 8), 256 + n) for n in range(3))
    assert (exact.may, exact.must) == (0xFF, 0xFF)
    assert (by_data.uniformity, by_data.is_data) == (Uniformity.LANE, True)
    assert (bool(uniform.open), uniform.uniformity) == (True, Uniformity.BLOCK)


def test_a_value_that_a_loop_first_sets_is_not_taken_as_unused(body):
    code = body("""S2R R0, SR_TID.X; ISETP.NE.AND P0, PT, RZ, c[0x0][0x214], PT; MOV R2, RZ;
        @P0 MOV R2, R4; SHF.L.U32 R4, R0, 0x7, RZ; LDS R5, [R2]; @P0 BRA 0x20; EXIT""")
    (access,) = code.accesses
    assert access_costs.conflicts(code.lanes, access.site).high == 32


def test_a_uniform_exit_within_a_divergent_branch_parts_the_lanes(body):
    code = body("""S2R R0, SR_TID.X; MOV R2, RZ; VIADD R2, R2, 0x1; ISETP.LT.AND P0, PT, R2, R0, PT;
        @P0 BRA 0x70; ISETP.GT.AND P1, PT, R2, c[0x0][0x214], PT; @P1 BRA 0x80; BRA 0x20;
        STS [R2.X4], RZ; EXIT""")
    (access,) = code.accesses
    assert isinstance(access.address(code.lanes), Unknown)
