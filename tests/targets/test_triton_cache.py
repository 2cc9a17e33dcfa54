"""A Triton cache, and kernels that Triton compiled."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sassprobe

pytestmark = pytest.mark.slow

FILL = Path(__file__).parents[1] / "data" / "faults" / "triton-variants" / "fill.py"
SMALL = "f16, tile=64x64x32, num_warps=4, num_stages=3"


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """The fourth variant spills."""
    folder = tmp_path_factory.mktemp("triton")
    (folder / "fill.py").write_text(
        FILL.read_text().replace("(128, 128, 8)", "(128, 128, 8), (128, 256, 4)")
    )
    environment = {**os.environ, "TRITON_CACHE_DIR": str(folder / "cache")}
    subprocess.run([sys.executable, folder / "fill.py"], env=environment, check=True)
    return folder / "cache"


@pytest.fixture
def cache(filled, tmp_path):
    return shutil.copytree(filled, tmp_path / "cache")


def entry_of(cache, configuration):
    paths = sorted(cache.glob("*/matmul.cubin"))
    return next(p for p in paths if configuration in sassprobe.load(p).functions[0].variant)


def test_a_variant_has_its_configuration_and_its_shared_memory(cache, cli):
    done = cli("show", cache, "--kernel", "matmul<*tile=64x*>", "--format", "json")
    (shown,) = done.json["functions"]
    assert (shown["kernel"], shown["symbol"], shown["variant"]) == ("matmul", "matmul", SMALL)
    assert (
        shown["shared"]
        == json.loads(Path(shown["target"]).with_suffix(".json").read_text())["shared"]
    )


def test_shared_memory_limits_the_resident_warps(cache, cli):
    def warps():
        done = cli("cycles", entry, "--format", "json")
        return done.json["functions"][0]["loops"][0]["warps"]

    entry = entry_of(cache, SMALL)
    record, few = entry.with_suffix(".json"), warps()
    record.write_text(json.dumps({**json.loads(record.read_text()), "shared": 100_000}))
    assert (warps(), few > 8) == (8, True)


def test_one_variant_can_be_waived(cache, cli, write):
    gate = '[[gate]]\ntargets = ["cache"]\nkernels = ["matmul"]\nrules = ["limit spills <= 0"]\n'
    write("sassprobe.toml", gate)
    assert cli("check").code == 1
    waiver = '[[waiver]]\nkernels = ["*tile=128x256*"]\nrule = "limit spills <= 0"\nwhy = "poor"'
    write("sassprobe.toml", gate + waiver)
    assert "3 passed, 0 failed, 1 waived" in cli("check").out


def test_a_variant_that_spills_leaves_the_others_their_gates(cache, cli):
    draft = cli("init", "cache", "--output", "-").out
    (ban,) = (table for table in draft.split("\n\n") if "limit spills <= 0" in table)
    assert "tile=128x256x32" in ban
    assert "expect @local == 0 per @tensor in main loop" in draft


def test_a_baseline_has_no_hashes_and_misses_a_lost_variant(cache, cli, tmp_path):
    assert cli("baseline", "cache", "--output", "b.json").code == 0
    assert list(json.loads((tmp_path / "b.json").read_text())["targets"]) == [
        "cache/*/matmul.cubin"
    ]
    shutil.rmtree(entry_of(cache, SMALL).parent)
    done = cli("check", "cache", "--baseline", "b.json")
    assert (done.code, f"matmul<{SMALL}>" in done.out) == (1, True)


def test_a_baseline_of_format_1_still_holds_them(cache, cli, write):
    entry = entry_of(cache, SMALL)
    registers = sassprobe.load(entry).functions[0].registers
    target = entry.relative_to(cache.parent)

    def check(**recorded):
        functions = {"matmul": {"sm_90a": {"registers": registers, "threads": 128, **recorded}}}
        write("b.json", json.dumps({"sassprobe_baseline": 1, "targets": {str(target): functions}}))
        return cli("check", target, "--baseline", "b.json")

    assert (check().code, check(tensor={"HGMMA": 100}).code) == (0, 1)


def test_stale_entries_are_an_error_where_they_could_stand_in(cache, cli):
    assert cli("baseline", "cache", "--output", "b.json").code == 0
    os.utime(entry_of(cache, SMALL), (0, 0))
    for command in ("check cache --baseline b.json", "diff cache cache"):
        done = cli(*command.split())
        assert (done.code, "may be stale" in done.text) == (2, True)
    done = cli("check", "cache", "--rule", "expect HGMMA")
    assert (done.code, "warning: cache: some entries" in done.out) == (0, True)


@pytest.mark.parametrize("text", ["{", '{"num_warps": 4}', '{"num_warps": "4", "shared": 0}'])
def test_a_damaged_record_is_an_error(cache, cli, text):
    next(cache.glob("*/matmul.json")).write_text(text)
    done = cli("check", "cache", "--rule", "limit shared <= 1000000")
    assert (done.code, "matmul.json is damaged" in done.text) == (2, True)


def test_shared_memory_that_no_sm_has_cannot_launch(cache, cli):
    def lint(shared, *options):
        record.write_text(json.dumps({**json.loads(record.read_text()), "shared": shared}))
        done = cli("lint", entry, "--format", "json", *options)
        return done.results(rule="lint cannot-launch")[0]

    entry = entry_of(cache, SMALL)
    record = entry.with_suffix(".json")
    assert lint(100_000)["status"] == "pass"
    (finding,) = lint(150_000, "--device", "RTX 5090")["findings"]
    assert "150,000 bytes of shared memory, and the RTX 5090 allows 101,376" in finding["summary"]
    assert lint(300_000)["status"] == "fail"
    done = cli("cycles", entry)
    assert done.code == 2 and "it cannot start" in done.out and "an iteration" not in done.out


def test_people_are_not_shown_hashes(cache, cli):
    hashes = [path.parent.name for path in cache.glob("*/matmul.cubin")]
    printed = cli("show", "cache").out + cli("check", "cache", "--rule", "forbid EXIT").out
    assert hashes and [name for name in hashes if name in printed] == []
    assert "cache/*/matmul.cubin" in printed
