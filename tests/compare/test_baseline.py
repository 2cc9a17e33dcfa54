import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sassprobe.compare.baseline_file import read_baseline, write_baseline
from sassprobe.compare.kinds import Tolerance
from sassprobe.compare.profile import Profile
from sassprobe.compare.regressions import regressions
from sassprobe.isa.arch import Arch


@pytest.fixture
def rebuild(copy, cubin):
    return lambda *macros: copy(
        cubin("evolving.cu", "sm_90", *(f"-D{m}" for m in macros)), "ops.cubin"
    )


@pytest.fixture
def recorded(cli, rebuild):
    rebuild()
    assert cli("baseline", "ops.cubin", "--output", "b.json").code == 0


def alarms(check, *rules, target="ops.cubin"):
    done = check(target, *rules, options="--baseline b.json")
    assert done.code == bool(done.results(status="fail"))
    return {result["rule"] for result in done.results(status="fail")}


@pytest.mark.parametrize(
    "kind",
    [
        "lost",
        "tensor",
        "spills",
        "stack",
        "fp64",
        "width",
        "occupancy",
        "calls",
        "generic",
        "packed",
    ],
)
def test_each_kind_of_regression_fails_and_its_cure_passes(cli, check, rebuild, recorded, kind):
    rebuild(kind.upper())
    assert alarms(check) == {f"baseline {kind}"}
    cli("baseline", "ops.cubin", "--output", "b.json")
    rebuild()
    assert alarms(check) <= ({"baseline occupancy"} if kind == "spills" else set())


def test_a_harmless_edit_and_a_move_pass(check, rebuild, recorded, copy):
    assert alarms(check, target=copy(rebuild("HARMLESS"), "elsewhere/renamed.cubin")) == set()


def test_a_kernel_with_new_parameters_is_held_to_its_old_figures(cli, check, write):
    def edit(*kernels):
        lines = (f"__global__ void k({parameters}) {{ *x *= {by}; }}" for parameters, by in kernels)
        return write("k.cu", "// sass: arch sm_90\n" + "\n".join(lines))

    cli("baseline", edit(("float* x", "0.1f")), "--output", "b.json")
    assert alarms(check, target=edit(("float* x, int n", "0.1f"))) == set()
    assert alarms(check, target=edit(("float* x, int n", "0.1"))) == {"baseline fp64"}
    assert alarms(check, target=edit(("int* x", "3"), ("long* x", "3"))) == set()


def test_a_lost_arch_fails_unless_it_was_not_asked_for(cli, check, fatbin, cubin, copy):
    cli("baseline", copy(fatbin, "ops"), "--output", "b.json")
    copy(cubin("kernels.cu"), "ops")
    assert alarms(check, target="ops") == {"baseline lost"}
    assert check("ops", options="--baseline b.json --arch 90").code == 0


def test_known_failures_are_accepted_until_they_get_worse(cli, check, rebuild):
    rebuild()
    cli("baseline", "ops.cubin", "--rule", "forbid LDG", "--output", "b.json")
    assert alarms(check, "forbid LDG") == set()
    assert alarms(check, "forbid STS") == {"forbid STS"}
    rebuild("WIDTH")
    assert "forbid LDG" in alarms(check, "forbid LDG")


def test_a_good_duplicate_cannot_hide_behind_a_bad_one(cli, check, rebuild, write):
    def pack(*files):
        members = (
            b"%-48s%-10d`\n%s" % (b"k.cubin/", len(f), f + b"\n" * (len(f) % 2)) for f in files
        )
        return write("ops.a", b"!<arch>\n" + b"".join(members))

    good, bad = rebuild().read_bytes(), rebuild("FP64").read_bytes()
    cli("baseline", pack(good, bad), "--output", "b.json")
    assert alarms(check, target=pack(bad, good)) == set()
    assert alarms(check, target=pack(bad, bad)) == {"baseline fp64"}


@pytest.mark.parametrize(
    "setting", ["[tolerance]\nstack = 1024", '[[waiver]]\nrule = "baseline stack"\nwhy = "x"']
)
def test_a_regression_can_be_tolerated_or_waived(check, rebuild, recorded, write, setting):
    rebuild("STACK")
    write("sassprobe.toml", setting)
    assert alarms(check) == set()


def test_format_1_still_opens(check, rebuild, data, copy):
    """The file is as the first release wrote it. Never regenerate it."""
    copy(data / "baseline-format-1.json", "b.json")
    rebuild("TENSOR")
    assert "baseline tensor" in alarms(check)


def test_a_baseline_as_people_save_it(check, recorded, tmp_path):
    path = tmp_path / "b.json"
    text = json.dumps(json.loads(path.read_text()), indent=4)
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert alarms(check) == set()


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('baseline": 3', 'baseline": 4', "newer sassprobe"),
        ('"tensor"', '"tensors"', "damaged"),
        ('"HMMA": 1', '"HMMA": "one"', "damaged"),
        (' "targets"', '<<<<<<< HEAD\n "targets"', "merge conflict"),
        ("\n}", "", "damaged"),
    ],
)
def test_a_damaged_baseline(check, recorded, tmp_path, old, new, complaint):
    path = tmp_path / "b.json"
    path.write_text(path.read_text().replace(old, new))
    done = check("ops.cubin", options="--baseline b.json")
    assert (done.code, complaint in done.out) == (2, True)


def test_a_failed_run_keeps_the_old_baseline(cli, recorded, write, tmp_path):
    before = (tmp_path / "b.json").read_bytes()
    assert cli("baseline", "ops.cubin", write("bad.cubin", "x"), "--output", "b.json").code == 2
    assert (tmp_path / "b.json").read_bytes() == before


COUNT = st.integers(0, 255)
TABLE = st.dictionaries(st.text(), st.integers(1, 9), max_size=2)
PROFILES = st.builds(
    Profile,
    registers=COUNT | st.none(),
    spills=COUNT | st.none(),
    fp64=COUNT,
    accesses=st.dictionaries(st.sampled_from(["LDG.32", "LDG.128", "STS.64"]), st.integers(1, 9)),
    tensor=TABLE,
    calls=st.lists(st.text(), max_size=2),
    accepted=TABLE,
)


@given(st.dictionaries(st.text(), PROFILES, max_size=3))
def test_baselines_round_trip(tmp_path_factory, profiles):
    folder = tmp_path_factory.getbasetemp()
    baseline = {str(folder / "a.so"): {name: {Arch(90, "a"): [p]} for name, p in profiles.items()}}
    write_baseline(baseline, folder / "round-trip.json")
    assert read_baseline(folder / "round-trip.json") == baseline


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (Profile(registers=33), Profile(registers=40)),
        (
            Profile(accesses={"LDG.128": 2, "LDG.32": 1}),
            Profile(accesses={"LDG.128": 8, "LDG.32": 4}),
        ),
        (Profile(packed={"HADD2": 4}), Profile(packed={"HFMA2": 4})),
        (Profile(calls=["__cuda_sm20_div_u64"]), Profile(calls=["__cuda_sm70_div_u64"])),
    ],
)
def test_what_compilers_change_freely_is_no_regression(old, new):
    assert regressions(old, new, Arch(90), Tolerance()) == []


class TestInAProject:
    @pytest.fixture(autouse=True)
    def project(self, cli, write, copy, fatbin, rebuild):
        write("sassprobe.toml", 'baseline = "b.json"\n[[gate]]\ntargets = ["*.cubin", "*.fatbin"]')
        rebuild()
        copy(fatbin, "a.fatbin")
        copy(fatbin, "b.fatbin")
        assert cli("baseline").code == 0

    @pytest.mark.parametrize("narrowing", ["a.fatbin", "--kernel staged", "a.fatbin --arch 80"])
    def test_writing_a_part_again_keeps_the_rest(self, cli, rebuild, tmp_path, narrowing):
        before = (tmp_path / "b.json").read_text()
        rebuild("FP64")
        assert "kept from before" in cli("baseline", *narrowing.split()).out
        assert (tmp_path / "b.json").read_text() == before
        assert cli("check").code == 1

    @pytest.mark.parametrize("narrowing", ["", "--arch 90", ".", "*.fatbin"])
    def test_a_lost_file_fails_any_run_that_takes_it_in(self, cli, tmp_path, narrowing):
        (tmp_path / "b.fatbin").unlink()
        assert cli("check", *narrowing.split(), "--baseline", "b.json").code == 1
        assert cli("check", "a.fatbin").code == 0
        assert "14 dropped" in cli("baseline").out
        assert cli("check").code == 0


@pytest.mark.parametrize(
    ("old", "new", "kinds"),
    [
        (Profile(32, shared=512), Profile(32, shared=48000), ["occupancy"]),
        (Profile(calls=["helper"]), Profile(calls=["renamed"]), []),
        (Profile(calls=["helper"]), Profile(calls=["vprintf"]), ["calls"]),
        (Profile(calls=["helper"]), Profile(calls=["helper", "other"]), ["calls"]),
        (Profile(calls=["a function"]), Profile(calls=["helper", "other"]), []),
        (Profile(), Profile(calls=["a function"]), ["calls"]),
    ],
)
def test_shared_memory_and_callees(old, new, kinds):
    assert [found.kind for found in regressions(old, new, Arch(90), Tolerance())] == kinds
