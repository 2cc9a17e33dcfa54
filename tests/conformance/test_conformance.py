import re

import numpy as np
import pytest

from sassprobe.conformance import record, suite
from sassprobe.conformance.comparison import Comparison, Verdict
from sassprobe.conformance.forms import FAMILIES, Snippet, Word
from sassprobe.ir.floats import Format
from sassprobe.isa.arch import Arch
from sassprobe.semantics.lifting import definition_of

HOPPER = Arch(90)


def word(text):
    return Word(text, record.entries()[text].bits)


def not_same(outcomes):
    outcomes = list(outcomes)
    assert outcomes
    return [(o.form.text, o.verdict) for o in outcomes if o.verdict is not Verdict.SAME]


def redefine(monkeypatch, opcode, definition):
    def choose(mnemonic):
        return definition if mnemonic.opcode == opcode else definition_of(mnemonic)

    monkeypatch.setattr("sassprobe.semantics.definition_of", choose)


@pytest.fixture
def replay(toolkit):
    return Comparison.of(toolkit, HOPPER, on_gpu=False)


@pytest.mark.parametrize(
    ("arch", "wanted", "kinds"),
    [(90, Word, "i32 f16 f32 f64"), (75, Snippet, "f16 f32"), (120, Snippet, "i32")],
)
def test_a_sample_of_the_forms_gives_hoppers_results(arch, wanted, kinds, toolkit):
    forms = [form for form in suite.forms_for(Arch(arch))[::37] if isinstance(form, wanted)]
    forms = [form for form in forms if form.kind in kinds.split() and not form.reads_uniform]
    assert not not_same(Comparison.of(toolkit, Arch(arch), on_gpu=False).samples(forms))


@pytest.mark.slow
@pytest.mark.parametrize("part", range(4))
def test_every_form_of_sm_90_gives_hoppers_results(part, replay):
    batches = list(suite.batches(suite.forms_for(HOPPER)))[part::4]
    assert not not_same(replay.samples(form for batch in batches for form in batch))


@pytest.mark.slow
@pytest.mark.parametrize("arch", [75, 80, 86, 89, 100, 103, 120])
def test_the_snippets_give_hoppers_results_on_other_archs(arch, toolkit):
    forms = suite.forms_for(Arch(arch))
    if arch in (86, 89, 103):  # in all else these are like the arch before
        forms = [form for form in forms if form.first == arch or form.family == "special"]
    elif arch != 120:  # which is the least like sm_90
        newer = [form for form in forms if isinstance(form, Snippet) and form.since > 90]
        forms = list(dict.fromkeys(forms[arch % 3 :: 3] + newer))
    assert not not_same(Comparison.of(toolkit, Arch(arch), on_gpu=False).samples(forms))


@pytest.mark.parametrize(
    "text",
    [
        "MUFU.TANH.F16 R16, R10",
        pytest.param("MUFU.EX2.BF16 R16, R10", marks=pytest.mark.slow),
        pytest.param("F2F.FTZ.F16.F32 R16, R10", marks=pytest.mark.slow),
    ],
)
def test_a_sweep_gives_hoppers_results(text, replay):
    assert not not_same([replay.sweep(word(text))])


def test_the_record_has_every_form_and_sweep_and_nothing_else():
    forms, entries = suite.forms_for(HOPPER), record.entries()
    assert sorted(form.text for form in forms) == sorted(entries)
    assert all(entry.digest for entry in entries.values())
    assert all(entries[form.text].sweep for form in suite.swept(forms))
    assert {form.family for form in forms} == set(FAMILIES)


def test_a_wrong_definition_fails_the_forms_that_use_it(replay, monkeypatch):
    monkeypatch.setattr(Format, "flushed", lambda self, x: x)
    forms = [word("FADD R16, R8, R10"), word("FADD.FTZ R16, R8, R10")]
    assert not_same(replay.samples(forms)) == [(forms[1].text, Verdict.DIFFERENT)]


def test_a_form_with_no_definition_is_no_pass_and_spoils_no_other(replay, monkeypatch):
    redefine(monkeypatch, "FMUL", None)
    forms = [word("FADD R16, R8, R10"), word("FMUL R16, R8, R10")]
    assert not_same(replay.samples(forms)) == [(forms[1].text, Verdict.UNFINISHED)]


def test_a_form_that_the_record_lacks_is_no_pass(replay):
    form = Snippet("new", "integer", "i32", "add.s32 d, a, 3;")
    assert not_same(replay.samples([form])) == [("new", Verdict.UNFINISHED)]


def test_one_bit_that_a_gpu_gives_otherwise_is_shown(replay):
    def gpu(launch):
        results = replay.cpu(launch)
        results[0, 1, 0] ^= 1
        return results

    forms = [word("FADD R16, R8, R10"), word("FADD.FTZ R16, R8, R10")]
    same, different = replay._replace(gpu=gpu).samples(forms)
    assert (same.verdict, different.verdict) == (Verdict.SAME, Verdict.DIFFERENT)
    assert re.search("the CPU gives 00000000 .* the GPU 00000001 ", different.detail)


def test_a_sweep_finds_one_wrong_value(replay, monkeypatch):
    def wrong(at):
        definition_of(at.operation.mnemonic)(at)
        is_chosen = at.raw(at.sources[0]).eq(0x3C01)
        at.result(at.meaning().writes[16] ^ is_chosen.zext(32) << 31)

    def gpu(launch):
        with monkeypatch.context() as patch:
            redefine(patch, "MUFU", wrong)
            return replay.cpu(launch)

    outcome = replay._replace(gpu=gpu).sweep(word("MUFU.TANH.F16 R16, R10"))
    assert outcome.verdict is Verdict.DIFFERENT
    assert "00003c01" in outcome.detail


def test_only_open_nans_are_passed_over():
    strict = Snippet("", "float32", "f32", "")
    quiet, other, infinite = (
        np.full((1, 4), x, np.uint32) for x in (0x7FC00000, 0xFF800001, 0x7F800000)
    )
    loose = strict._replace(nans="f32")
    assert record.digest_for(strict, quiet) != record.digest_for(strict, other)
    assert record.digest_for(loose, quiet) == record.digest_for(loose, other)
    assert record.digest_for(loose, quiet) != record.digest_for(loose, infinite)


def test_the_command_replays_the_record(cli, no_gpu, monkeypatch):
    arguments = "conform", "--arch", "sm_80", "--family", "bfloat"
    passed = cli(*arguments)
    assert passed.code == 0
    assert re.match(r"PASS sm_80: .* Hopper's record agree in (\d+) of \1 ", passed.out)

    redefine(monkeypatch, "HMNMX2", lambda at: at.accept("BF16_V2 NAN"))
    failed = cli(*arguments, "--format", "json")
    assert failed.code == 1
    assert {r["form"][:3] for r in failed.results(verdict="different")} == {"min", "max"}


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("--seed 2", "--seed needs a GPU that runs sm_90"),
        ("--arch sm_80 --sweep", "--sweep is for sm_90"),
        ("--arch sm_75 --family bfloat", "sm_75 has no form in bfloat"),
        ("--arch sm_70", "sm_70"),
    ],
)
def test_the_command_refuses_what_it_cannot_do(arguments, complaint, cli, no_gpu):
    refused = cli("conform", *arguments.split())
    assert refused.code == 2
    assert complaint in refused.err


@pytest.mark.gpu
def test_the_command_compares_with_the_gpu(cli):
    outcome = cli("conform", "--family", "float64", "--seed", "2", "--format", "json")
    assert outcome.code == 0
    assert all(result["gpu"] for result in outcome.results())
