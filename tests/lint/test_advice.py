"""A cure that would change the results, race or not help is withheld, or says so."""

import pytest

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
    "flushing": ("slow-convert", "-use_fast_math"),
    "e5m2": ("slow-convert", "__NV_E5M2"),
    "difference": ("atomic-loop", "atomicAdd"),
    "long_sum": ("atomic-loop", "atomicAdd"),
    "cleared": ("atomic-loop", "atomicAnd"),
    "unsigned_least": ("atomic-loop", "comparison is unsigned"),
    "system_wide": ("atomic-loop", "atomicAdd_system"),
    "generic_halves": ("atomic-loop", "red.global.add.noftz.f16x2"),
    "two_pointers": ("serial-loads", "Mark the pointers __restrict__"),
    "one_pointer": ("serial-loads", "cannot help. Load everything"),
    "dependent_launch": ("serial-loads", "races with the kernel before. Load everything"),
    "store_between": ("narrow-access", "A store lies between"),
    "recurrence": ("exposed-load", "stale"),
    "signed_division": ("division", "wrong for a negative operand"),
    "signed_long_division": ("division", "cast to int"),
    "unsigned_nibbles": ("emulated", "write .u8"),
}
WITHHELD = {
    "slow-convert": "unsigned_minimum fp8_relu",
    "atomic-loop": """rounded_up saturated fused absolute reversed doubled two_maxima two_sums
        maximum_or_zero inverted low_word two_words gives_up
        few_tries capped either_space""",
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


def test_the_packing_cures_fuse_under_fast_math(check, write):
    packing = [cure.after.code for name, cure in cures().items() if name[5:7] in ("s8", "u8")]
    source = "".join(f"// sass: expect F2IP == 2\n// sass: forbid F2I\n{c}\n" for c in packing)
    done = check(
        write("a.cu", f"// sass: flags -use_fast_math\n\n{source}"), options="--arch sm_90"
    )
    assert (len(packing), done.code) == (6, 0)


def test_python_never_gets_cuda():
    assert not [name for name in cures() if "__" in remedy(name, is_python=True).code]
