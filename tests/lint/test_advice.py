"""A cure that would change the results, race or not help is withheld, or says so."""

from collections import defaultdict

import pytest
from cure_matrix import as_kernels

from sassprobe.catalogue.cures import cures, remedy

# Each kernel's check, and what its cure and the cure's code must say.
SAID = {
    "unknown_sign": ("slow-convert", "write .u8"),
    "unsigned_away": ("slow-convert", "pack_u8_away"),
    "floored": ("slow-convert", "Keep the floorf"),
    "not_a_half": ("slow-convert", "pack_s8_truncate"),
    "symmetric": ("slow-convert", "[-127, 127] first, which turns NaN"),
    "fractional_bounds": ("slow-convert", "[-100, 100]"),
    "run_time_bound": ("slow-convert", "run-time bound"),
    "zero_point": ("slow-convert", "adds an integer after it rounds"),
    "flushing": ("slow-convert", "-use_fast_math"),
    "e5m2": ("slow-convert", "__NV_E5M2"),
    "difference": ("atomic-loop", "atomicAdd"),
    "long_sum": ("atomic-loop", "atomicAdd"),
    "cleared": ("atomic-loop", "atomicAnd"),
    "unsigned_least": ("atomic-loop", "comparison is unsigned"),
    "until_not_less": ("atomic-loop", "what atomicMax does"),
    "until_greater": ("atomic-loop", "what atomicMin does"),
    "until_unsigned": ("atomic-loop", "comparison is unsigned"),
    "until_long": ("atomic-loop", "what atomicMax does"),
    "until_long_least": ("atomic-loop", "what atomicMin does"),
    "long_most": ("atomic-loop", "what atomicMax does"),
    "long_least": ("atomic-loop", "comparison is unsigned"),
    "common_word": ("shared-race", "Use an atomic"),
    "integer_parameter": ("stray-fp64", "widened"),
    "system_wide": ("atomic-loop", "atomicAdd_system"),
    "generic_halves": ("atomic-loop", "red.global.add.noftz.f16x2"),
    "generic_bfloats": ("atomic-loop", "red.global.add.noftz.bf16x2"),
    "two_pointers": ("serial-loads", "Mark the pointers __restrict__"),
    "one_pointer": ("serial-loads", "cannot help. Load everything"),
    "dependent_launch": ("serial-loads", "races with the kernel before. Load everything"),
    "store_between": ("narrow-access", "A store lies between"),
    "recurrence": ("exposed-load", "stale"),
    "signed_division": ("division", "wrong for a negative operand"),
    "signed_long_division": ("division", "cast to int"),
    "to_fp4": ("emulated", "sm_120a"),
    "to_fp6": ("emulated", "this is FP6"),
    "unsigned_nibbles": ("emulated", "write .u8"),
}
FROM_THE_SOURCE = {
    "by_a_macro": "`__shared__ float tile[TILE][TILE + 1]`",
    "with_a_halo": "`__shared__ float grid[18][18 + 30]`",
    "of_halves": "`__shared__ __half halves[32][64 + 2]`",
    "padded_too_much": "padded already, but",
    "of_any_type": "`__shared__ Element cells[Side::n][Side::n + 4 / sizeof(Element)]`",
    "one_of_two": "`__shared__ float left[32][32 + 1]` or `__shared__ float right[32][32 + 1]`",
    "within_a_row": "do not have 128 bytes",
    "pack_of_pairs": "reinterpret its words",
    "flat": "`i + i / 32`",
    "made_a_vector": "A vector type is here already",
    "two_shorts": "alignas(4) Pack { short v[2]; }",
    "eight_bytes": "alignas(8) Pack { char v[8]; }",
    "unrolled_in_vain": "#pragma unroll is here already",
    "copied": "__grid_constant__ is here already",
    "copied_and_changed": "a variable of its own",
    "by_a_constant": "no double literal",
    "written_later": "also writes the buffer",
    "past_the_cache": "__restrict__ already",
    "long_remainder": "int(index) % int(width)",
    "long_stride": "The compiler made this division",
    "own_quarter": "divided by a run-time value on every trip",
    "spilling": "The spilled values are made at",
}
WITHHELD = {
    "slow-convert": "unsigned_minimum fp8_relu",
    "atomic-loop": """rounded_up saturated fused absolute reversed doubled two_maxima two_sums
        maximum_or_zero inverted low_word two_words gives_up
        few_tries capped either_space until_another until_equal
        long_by_low_word long_other_value""",
    "narrow-access": "wait_between",
    "bank-conflict": "one_lane_in_shared",
    "uncoalesced": "one_lane_in_global one_lane_along_a_row",
    "constant-divergent": "one_lane_in_constant",
}


@pytest.mark.parametrize("arch", ["sm_90", pytest.param("sm_120", marks=pytest.mark.slow)])
def test_what_a_cure_changes_is_said_or_it_is_withheld(cli, cubin, arch):
    done = cli("lint", cubin("cure_forms.cu", arch), "--format", "json")
    told = {
        (result["kernel"], result["rule"].removeprefix("lint ")): " ".join(
            f"{finding['summary']} {finding['cure']} {finding['code']}"
            for finding in result.get("findings", ())
        )
        for result in done.json["results"]
    }
    unsaid = [name for name, (check, words) in SAID.items() if words not in told[name, check]]
    given = [name for check in WITHHELD for name in WITHHELD[check].split() if told[name, check]]
    assert (unsaid, given) == ([], [])


@pytest.fixture(scope="module")
def with_lines(nvcc, data):
    return nvcc("source_forms.cubin", f"-cubin -lineinfo -arch=sm_90 {data}/source_forms.cu")


@pytest.mark.slow
def test_what_the_source_adds(cli, with_lines):
    told = defaultdict(str)
    for result in cli("lint", with_lines, "--format", "json").results():
        for finding in result.get("findings", ()):
            said = f"{finding['group']} {result['message']} {finding['cure']} {finding['code']}"
            told[result["kernel"]] += said
    assert [name for name, words in FROM_THE_SOURCE.items() if words not in told[name]] == []
    assert "padded already" not in told["padded_by_nothing"]
    assert "Mark the pointers" not in told["written_later"] + told["past_the_cache"]


@pytest.mark.slow
def test_fitted_cures_compile_and_have_no_finding(cli, cubin, with_lines, write):
    forms = with_lines, cubin("warp_forms.cu"), cubin("cure_forms.cu")
    fitted = {
        finding["code"]
        for result in cli("lint", "slow", *forms, "--format", "json").results(status="fail")
        for finding in result["findings"]
    } - {cure.after.code for cure in cures().values()}
    named = (code.replace("_after(", f"_{n}_after(") for n, code in enumerate(sorted(fitted)))
    source = write("a.cu", "#include <cuda_bf16.h>\n" + as_kernels("\n".join(named)))
    done = cli("lint", "slow", source, "--arch", "sm_90", "--format", "json")
    assert (len(fitted) > 15, done.results(status="fail"), done.code) == (True, [], 0)


@pytest.mark.slow
def test_scattered_lanes_get_the_cure_that_fits(cli, cubin):
    fitting = {
        "particles": "fields_apart",
        "gemv": "warp_for_a_row",
        "unrolled_chunks": "warp_for_a_row",
        "flat_transpose": "through_a_tile",
        "field_by_row": "lanes_along_rows",
        "naive_gemm": "lanes_along_rows",
        "swapped": "lanes_along_rows",
        "swapped_in_place": "lanes_along_rows",
        "transposing_loop": "through_a_tile",
    }
    done = cli("lint", "uncoalesced", cubin("lint_worth.cu", "sm_90"), "--format", "json")
    given = {r["kernel"]: r["findings"][0]["code"] for r in done.results(status="fail")}
    assert [k for k, name in fitting.items() if name not in given[f"uncoalesced__{k}"]] == []


@pytest.mark.slow
def test_a_division_of_doubles_is_no_maths_function(cli, cubin):
    done = cli("lint", cubin("lint_worth.cu", "sm_90"), "--kernel", "stray_fp64__epsilon")
    assert "Give each literal an f" in done.out and "f form" not in done.out


@pytest.mark.parametrize("kernel", ["written_object", "changed_parameter"])
@pytest.mark.slow
def test_an_array_that_is_written_is_no_copy_of_a_parameter(cli, cubin, kernel):
    done = cli("lint", cubin("lint_worth.cu", "sm_90"), "--kernel", f"local_memory__{kernel}")
    assert "An array is on the stack" in done.out


def test_python_never_gets_cuda():
    assert not [name for name in cures() if "__" in remedy(name, is_python=True).code]


@pytest.mark.slow
def test_a_race_gets_the_barrier_that_fits_its_rivals(cli, cubin):
    barriers = {"warp": "__syncthreads", "lane": "__syncwarp", "block": "cluster.sync()"}
    kernels = cubin("sync_faults.cu", "sm_90")
    done = cli("lint", "shared-race", kernels, "--block", "128", "--format", "json")
    advised = {
        (rival, barrier)
        for result in done.results(status="fail")
        for finding in result["findings"]
        for rival in barriers
        for barrier in barriers.values()
        if finding["summary"].startswith(f"One {rival}'s") and barrier in finding["cure"]
    }
    assert advised == set(barriers.items())


@pytest.mark.slow
def test_ways_that_the_run_decides_are_a_range(cli, write):
    source = """\
        template <bool Shifts> __global__ void column(float* y, unsigned shift) {
          __shared__ float s[128 * 32];
          s[threadIdx.x * (Shifts ? 16 << (shift & 1) : 32)] = y[threadIdx.x];
          __syncthreads();
          y[threadIdx.x] = s[threadIdx.x];
        }
        template __global__ void column<false>(float*, unsigned);
        template __global__ void column<true>(float*, unsigned);
        """
    options = "--arch", "sm_90", "--block", "128", "--format", "json"
    results = cli("lint", "bank-conflict", write("column.cu", source), *options).results()
    assert {r["kernel"]: r["findings"][0]["summary"] for r in results} == {
        "column<false>": "STS has a bank conflict of 32 ways.",
        "column<true>": "STS has a bank conflict of 16 to 32 ways.",
    }
