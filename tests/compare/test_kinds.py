"""The kinds that came with format 2, deep baselines, trades and pairing."""

import json
import subprocess
from dataclasses import replace

import pytest

from sassprobe.compare.kinds import Tolerance
from sassprobe.compare.profile import Profile
from sassprobe.compare.regressions import weigh
from sassprobe.isa.arch import Arch

PLAIN = ["async", "wait", "flight", "barrier", "fence", "setmaxnreg", "tensor-type", "alloca"]
TOLERANCES = {"async": "copies", "tensor-type": "tensor_type"}


@pytest.fixture
def build(copy, cubin):
    def made(*macros, name="ops.cubin"):
        flags = (f"-D{macro.upper().replace('-', '_')}" for macro in ("PIPELINES", *macros))
        return copy(cubin("evolving.cu", "sm_90a", *flags), name)

    return made


def failures(check, target="ops.cubin"):
    done = check(target, options="--baseline b.json")
    assert done.code == bool(done.results(status="fail"))
    return {result["rule"].removeprefix("baseline ") for result in done.results(status="fail")}


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*PLAIN, "lint", "cycles"])
def test_a_kind_fails_and_can_be_tolerated_or_waived(cli, check, build, write, kind):
    build()
    cli("baseline", "ops.cubin", "-o", "b.json", *([] if kind in PLAIN else ["--deep"]))
    build(kind)
    assert kind in failures(check)
    changes = cli("diff", build(name="old.cubin"), "ops.cubin", "--format", "json").json["changes"]
    assert kind in changes[0]["worse"]
    amount = 1 if kind in ("async", "wait", "flight", "barrier", "fence") else 100
    write("sassprobe.toml", f"[tolerance]\n{TOLERANCES.get(kind, kind)} = {amount}")
    assert kind not in failures(check)
    write("sassprobe.toml", f'[[waiver]]\nrule = "baseline {kind}"\nwhy = "x"')
    assert kind not in failures(check)


@pytest.mark.parametrize(
    ("old", "new", "worse"),
    [
        ("atomicAdd", "atomicAdd_block", ["fence"]),
        ("atomicAdd_system", "atomicAdd", ["fence"]),
        ("atomicAdd_block", "atomicAdd", []),
    ],
)
@pytest.mark.slow
def test_an_atomic_of_a_narrower_scope_is_worse(cli, write, old, new, worse):
    source = write("k.cu", "__global__ void k(int* n) { ADD(n + threadIdx.x, 1); }")
    flags = f"--old-flags=-DADD={old}", f"--new-flags=-DADD={new}"
    done = cli("diff", source, source, "--arch", "sm_90", *flags, "--format", "json")
    assert (list(done.json["changes"][0]["worse"]), done.code) == (worse, len(worse))


@pytest.mark.parametrize(
    "arch", ["sm_90", *(pytest.param(arch, marks=pytest.mark.slow) for arch in ("sm_80", "sm_120"))]
)
def test_edits_of_what_orders_memory(cli, cubin, arch):
    builds = cubin("orderings.cu", arch), cubin("orderings.cu", arch, "-DNEW")
    changes = cli("diff", *builds, "--format=json").json["changes"]
    found = {c["kernel"]: {"barrier", "fence", "calls"}.intersection(c["worse"]) for c in changes}
    assert len(found) == 16
    assert found == {kernel: {kernel.partition("__")[0]} - {"fine"} for kernel in found}
    doubted = [c["kernel"] for c in changes if "moved past" in "".join(c["skipped"])]
    assert [k for k in doubted if k.startswith("fine")] == [
        "fine__but_a_store_moved_past_the_fence"
    ]


def test_flags_for_a_compiled_side_are_refused(cli, build):
    done = cli("diff", build(), "ops.cubin", "--new-flags=-use_fast_math")
    assert (done.code, "--new-flags needs a source" in done.err) == (2, True)


def test_tiles_in_shared_memory_pay_for_fewer_loads_in_flight(cli, write):
    source = """\
        __global__ void gemm(float* c, const float* a, const float* b, int n) {
          int x = threadIdx.x, y = threadIdx.y;
          int row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
          float sum = 0;
        #ifdef TILED
          __shared__ float left[16][16], right[16][16];
          for (int k = 0; k < n; k += 16) {
            left[y][x] = a[row * n + k + x], right[y][x] = b[(k + y) * n + column];
            __syncthreads();
            for (int j = 0; j < 16; ++j) sum += left[y][j] * right[j][x];
            __syncthreads();
          }
        #else
          for (int k = 0; k < n; ++k) sum += a[row * n + k] * b[k * n + column];
        #endif
          c[row * n + column] = sum;
        }"""
    path = write("k.cu", source)
    done = cli("diff", path, path, "--arch", "sm_90", "--block", "16,16", "--new-flags=-DTILED")
    assert (done.code, "in flight, for tiles in shared memory" in done.out) == (0, True)


def test_unrolling_alone_is_no_alarm_and_a_plain_baseline_has_no_cycles(cli, check, build):
    build("UNROLL=4")
    cli("baseline", "ops.cubin", "-o", "b.json", "--deep")
    build()
    assert failures(check) == set()
    cli("baseline", "ops.cubin", "-o", "b.json")
    build("CYCLES", "LINT")
    assert failures(check) == set()


def test_format_1_skips_the_kinds_that_it_lacks_once_and_visibly(cli, check, cubin, copy, data):
    copy(data / "baseline-format-1.json", "b.json")
    copy(cubin("evolving.cu"), "ops.cubin")
    done = check("ops.cubin", options="--baseline b.json")
    (skip,) = [r for r in done.results(status="skipped") if "format 1" in r["message"]]
    assert done.code == 0 and "`sassprobe baseline` adds them" in skip["message"]


@pytest.mark.slow
def test_a_lost_ptx_fallback(cli, check, nvcc, copy):
    with_ptx = nvcc("with_ptx.fatbin", "-fatbin evolving.cu -arch=sm_90")
    without = nvcc("bare.fatbin", "-fatbin evolving.cu -gencode arch=compute_90,code=sm_90")
    cli("baseline", copy(with_ptx, "ops.fatbin"), "-o", "b.json")
    assert failures(check, copy(without, "ops.fatbin")) == {"ptx"}
    assert [cli("diff", *sides).code for sides in ((with_ptx, without), (without, with_ptx))] == [
        1,
        0,
    ]


SPILLING = Profile(64, 32, 32, accesses={"LDG.32": 1})
BY_WARP = Profile(40, tensor={"HMMA": 16}, tensor_work={"16": 32768})
BY_GROUP = Profile(90, tensor={"HGMMA": 2}, tensor_work={"16": 32768})


@pytest.mark.parametrize(
    ("old", "new", "worse", "traded"),
    [
        (SPILLING, replace(SPILLING, registers=128, stack=0, spills=0), [], ["occupancy"]),
        (SPILLING, replace(SPILLING, registers=128, spills=16), ["occupancy"], []),
        (SPILLING, replace(SPILLING, shared=48000, stack=0, spills=0), ["occupancy"], []),
        (SPILLING, replace(SPILLING, registers=128, spills=0, fp64=1), ["fp64"], ["occupancy"]),
        (Profile(40), Profile(168, ordering={"setmaxnreg": 2}), [], ["occupancy"]),
        (BY_WARP, BY_GROUP, [], ["tensor", "occupancy"]),
        (BY_WARP, replace(BY_GROUP, registers=40, tensor_work={"16": 512}), ["tensor"], []),
        (BY_GROUP, BY_WARP, ["tensor"], []),
        (Profile(packed={"I2IP": 2}), Profile(packed={"F2IP": 2}), [], ["packed"]),
        (Profile(packed={"I2IP": 2, "IDP": 2}), Profile(packed={"F2IP": 2}), ["packed"], []),
        (Profile(accesses={"LDSM.128": 2}), Profile(accesses={"LDS.32": 8}), ["width"], []),
        (
            Profile(accesses={"LDSM.128": 2}, format=1),
            Profile(accesses={"LDS.32": 8}),
            [],
            [],
        ),
        (Profile(bulk={"in": 1}), Profile(accesses={"LDG.128": 4}), ["async"], []),
        (
            Profile(accesses={"STS.32": 8}, ordering={"barrier": 8}),
            Profile(accesses={"STS.32": 2}, ordering={"barrier": 2}),
            [],
            [],
        ),
    ],
)
def test_a_gain_pays_for_its_own_price_and_no_other(old, new, worse, traded):
    weighed = weigh(old, new, Arch(90), Tolerance())
    assert [found.kind for found in weighed.worse] == worse
    assert [trade.price.kind for trade in weighed.trades] == traded


@pytest.mark.slow
def test_a_retuned_template_is_paired_with_its_successor(cli, check, write):
    def edit(*instances, by="T(0.1)"):
        kernel = f"template <class T, int N> __global__ void k(T* x) {{ x[N] *= {by}; }}"
        made = (f"template __global__ void k<{t}, {n}>({t}*);" for t, n in instances)
        return write(
            f"{len(by)}{instances[0][1]}/k.cu", "\n".join(["// sass: arch sm_90", kernel, *made])
        )

    old, new = edit(("float", 2), ("double", 4)), edit(("float", 4), ("double", 2))
    cli("baseline", old, "-o", "b.json")
    done = check(new, options="--baseline b.json")
    assert done.code == 0 and any(
        "k<float, 4>: it follows k<float, 2>" in w for w in done.json["warnings"]
    )
    assert failures(check, edit(("float", 4), ("double", 2), by="0.1")) == {"fp64"}
    changes = cli("diff", old, new, "--format", "json").json["changes"]
    assert {c["kernel"]: c["was"] for c in changes} == {
        "k<float, 4>": "k<float, 2>(float*)",
        "k<double, 2>": "k<double, 4>(double*)",
    }
    assert failures(check, edit(("float", 8))) == {"lost"}


@pytest.mark.slow
@pytest.mark.parametrize("command", ["ar rc ops", "ld -r -o ops"])
def test_duplicates_cannot_swap_their_faults(cli, check, write, toolkit, tmp_path, command):
    def build(faulty, order="a.o b.o"):
        for name, sign in (("a", "+"), ("b", "*")):
            by = "0.1" if name == faulty else "0.1f"
            write(
                f"{name}.cu",
                f"static __global__ void k(float* x) {{ *x {sign}= {by}; }}\n"
                f"void {name}() {{ k<<<1, 1>>>(0); }}",
            )
        subprocess.run(
            [toolkit.compiler.nvcc.path, "-c", "-arch=sm_90", "a.cu", "b.cu"], check=True
        )
        link(order)

    def link(order):
        (tmp_path / "ops").unlink(missing_ok=True)
        subprocess.run([*command.split(), *order.split()], check=True)

    build("a")
    cli("baseline", "ops", "-o", "b.json")
    (tmp_path / "old").write_bytes((tmp_path / "ops").read_bytes())
    link("b.o a.o")
    assert failures(check, "ops") == set() and cli("diff", "old", "ops", "--strict").code == 0
    build("b")
    assert failures(check, "ops") == {"fp64"} and cli("diff", "old", "ops").code == 1


@pytest.mark.slow
def test_init_drafts_a_deep_baseline_and_leaves_an_existing_one(cli, build, tmp_path):
    build()
    assert "deep baseline" in cli("init", "ops.cubin").out
    assert cli("check").code == 0
    build("CYCLES")
    assert {r["rule"] for r in cli("check", "--format", "json").results(status="fail")} == {
        "baseline cycles"
    }
    stored = (tmp_path / "sassprobe-baseline.json").read_text()
    assert json.loads(stored)["sassprobe_baseline"] == 3
    cli("init", "ops.cubin", "-o", "other.toml")
    assert (tmp_path / "sassprobe-baseline.json").read_text() == stored
