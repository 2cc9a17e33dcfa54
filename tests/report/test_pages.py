"""The HTML pages, in a real browser. All the tests share one."""

import json
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from sassprobe.backends.device import Device
from sassprobe.binary.scan import Demand
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.loading.survey import as_it_is, survey
from sassprobe.measure.bench import Bench, Figure, Measurement
from sassprobe.measure.peak import Measured, Peaks, Row
from sassprobe.measure.theory import Peak, model_of
from sassprobe.measure.timing import Timing
from sassprobe.probe.harness import Subject
from sassprobe.report.pages import bench as bench_page
from sassprobe.report.pages import listings
from sassprobe.report.pages import peak as peak_page
from sassprobe.report.views import bench as bench_view
from sassprobe.results import Report
from sassprobe.targets.selection import Selection

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 420, "height": 800}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not on PATH"),
]


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)
        yield browser.new_context(offline=True).new_page()


@pytest.fixture
def show(tab, tmp_path):
    """Opens a page's text. It must ask for nothing else, and its script must not fail."""
    requests, errors = [], []
    listeners = {
        "request": lambda sent: requests.append(sent.url.partition("#")[0]),
        "pageerror": lambda error: errors.append(error.message),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_page(text):
        (tmp_path / "page.html").write_text(text, "utf-8")
        tab.set_viewport_size(WIDE)
        tab.goto((tmp_path / "page.html").as_uri())
        return tab

    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert (set(requests), errors) == ({(tmp_path / "page.html").as_uri()}, [])


@pytest.fixture
def visit(show, cli):
    return lambda *arguments: show(cli(*arguments, "--format", "html").out)


@pytest.fixture(scope="module")
def ops(nvcc):
    archs = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90"
    return nvcc("ops.fatbin", f"-fatbin -lineinfo pages.cu {archs}")


def texts(page, selector):
    return page.locator(selector).all_inner_texts()


def row_names(page):
    return [text.split("\n")[0] for text in texts(page, "#matrix tbody th")]


def box(page, selector):
    return page.locator(selector).first.bounding_box()


def tint(locator):
    return locator.first.evaluate("node => getComputedStyle(node).backgroundColor")


def fits_its_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_cell_opens_its_listing_with_the_hits_marked(visit, fatbin):
    page = visit("check", fatbin, "--rule", "forbid MUFU.SIN")
    assert texts(page, "#matrix thead th") == ["function", "sm_80", "sm_90"]
    page.select_option("#status", "fail")
    assert len(row_names(page)) == 2
    page.fill("#filter", "interp")
    page.locator("#matrix a").last.click()
    expect(page.locator("#detail")).to_contain_text("sm_90")
    assert page.inner_text("#detail h2") == "interpret"
    (hit,) = texts(page, "#detail .hit .loop")
    assert "MUFU.SIN" in hit


def test_a_long_listing_is_folded_around_its_hits(visit, write, listing):
    body = ["NANOSLEEP 0x10"] * 50 + ["F2I R0, R1", "EXIT"]
    page = visit("check", write("k.sass", listing({"k": body})), "--rule", "forbid F2I")
    assert (page.locator(".line").count(), page.locator(".hit").count()) == (5, 1)
    page.click(".fold:text('47 more')")
    assert page.locator(".line").count() == len(body)


def test_lint_lists_every_finding_in_rank_with_its_group_cost_and_cure(visit, cli, ops):
    results = cli("lint", ops, "--format", "json").results()
    found = [(r["rule"], f) for r in results for f in r.get("findings", ())]
    page = visit("lint", ops)
    assert page.title() == "sassprobe lint"
    rows = texts(page, ".items .row")
    failing = {(rule, f["line"]) for rule, f in found if f["group"] != "hint"}
    for rule, finding in found:
        if finding["group"] == "hint" and (rule, finding["line"]) in failing:
            continue  # the copies of an unrolled line share the row of the worst
        words = finding["group"], rule.removeprefix("lint "), f"pages.cu:{finding['line']}"
        assert any(all(word in row for word in words) for row in rows), words
    assert all("Cure: " in row for row in rows)
    groups = texts(page, ".items .badge")
    assert groups == sorted(groups, key=["wrong", "slow", "hint"].index)
    assert {"wrong", "slow", "hint"} == set(groups)
    hot = [f for _, f in found if (f["group"], f["where"]) == ("slow", "main loop")]
    most = max(finding["cycles"] or 0 for finding in hot)
    assert f"up to {most:,} cycles" in rows[groups.index("slow")]


def test_a_finding_links_to_its_own_instructions(visit, ops):
    page = visit("lint", ops)
    page.fill("#filter", "two_literals")
    links = page.locator(".items a").all()
    assert len(links) == 2
    quoted = set()
    for link in links:
        link.click()
        expect(link).to_have_attribute("aria-current", "true")
        (source,) = set(texts(page, ".hit .source"))
        assert source.split()[0] in link.inner_text()
        quoted.add(source.split("  ")[1])
    assert quoted == {"x[threadIdx.x] *= 0.3;", "y[threadIdx.x] += 0.7;"}

    marked = texts(page, ".hit")
    page.reload()
    assert texts(page, ".hit") == marked
    other_arch = texts(page, "#instance option")[1].split()[0]
    page.select_option("#instance", index=1)
    assert texts(page, ".hit") != marked and other_arch in page.inner_text("#detail .faint")


def test_a_finding_without_room_for_its_listing_says_how_to_see_it(visit, ops, monkeypatch):
    monkeypatch.setattr(listings, "LISTED_INSTRUCTIONS", 0)
    page = visit("lint", ops)
    assert "--kernel reverse" in page.inner_text(".absent pre")


@pytest.mark.parametrize("command", [["lint"], ["check", "--rule", "forbid F2I"]])
def test_source_stays_beside_the_instructions(visit, ops, command):
    page = visit(*command, ops)
    page.fill("#filter", "quantize")
    instruction, source = box(page, ".hit .instruction"), box(page, ".hit .source")
    assert source["y"] == instruction["y"]
    assert instruction["x"] + instruction["width"] <= source["x"]
    assert source["width"] > 300 and source["x"] + source["width"] <= WIDE["width"]
    assert page.locator("#detail").evaluate("node => node.scrollWidth <= node.clientWidth")


def test_a_hint_does_not_look_like_a_pass(visit, ops):
    page = visit("check", ops, "--rule", "lint", "--block", "256")
    page.click("#tabs a:has-text('functions')")
    page.select_option("#rule", "lint exposed-load")
    hint, passed = (page.locator(f"#matrix a:text-is('{word}')") for word in ("hint", "pass"))
    assert tint(hint) != tint(passed)
    page.select_option("#status", "pass")
    assert "total" not in row_names(page)
    page.select_option("#status", "hint")
    assert "total" in row_names(page)


def test_filters_match_what_they_say(visit, ops):
    page = visit("check", ops, "--rule", "forbid F2I", "--rule", "forbid @fp64")
    everything = row_names(page)
    assert {"scale(float*, int)", "scale(int*, int)", "total"} < set(everything)
    page.select_option("#rule", "forbid @fp64")
    page.select_option("#status", "fail")
    assert sorted(row_names(page)) == ["scale(float*, int)", "two_literals"]
    page.select_option("#status", "pass")
    assert "quantize<128>" in row_names(page) and set(texts(page, "#matrix a")) == {"pass"}
    page.select_option("#rule", "")
    assert "quantize<128>" not in row_names(page)
    page.select_option("#status", "")
    page.fill("#filter", "found")  # every result says this, but no name does
    assert (row_names(page), page.inner_text("#detail")) == ([], "")
    page.fill("#filter", "OPS.fatbin")
    assert row_names(page) == everything


def test_the_findings_filter_by_group_and_check(visit, ops):
    page = visit("lint", ops)
    page.select_option("#group", "wrong")
    assert texts(page, ".items b") == ["shared-race"]
    page.select_option("#group", "")
    page.select_option("#check", "stray-fp64")
    assert texts(page, ".items b") == ["stray-fp64"] * 3


def test_the_keyboard_reaches_everything(visit, ops):
    page = visit("check", ops, "--rule", "forbid F2I")
    names, focused, press = row_names(page), page.locator(":focus"), page.keyboard.press
    press("/")
    expect(focused).to_have_id("filter")
    for key in ("ArrowDown", "ArrowDown", "ArrowRight"):
        press(key)
    expect(focused).to_have_accessible_name(f"{names[1]}, sm_90: fail")
    expect(page.locator("#detail h2")).to_have_text(names[1])
    press("Tab")  # past the other cells
    expect(focused).to_have_id("detail")
    press("Tab")
    press("Enter")
    expect(page.locator(".hit").first).to_be_in_viewport()
    press("Escape")
    expect(focused).to_have_accessible_name(f"{names[1]}, sm_90: fail")


def test_a_narrow_window_shows_the_list_or_one_item(visit, ops):
    page = visit("lint", ops)
    page.set_viewport_size(NARROW)
    expect(page.locator("#detail")).to_be_hidden()
    page.locator(".items a").nth(1).click()
    expect(page.locator("#list")).to_be_hidden()
    assert page.locator(".hit").first.is_visible() and fits_its_window(page)
    page.keyboard.press("Escape")
    expect(page.locator(".items a").nth(1)).to_be_focused()
    assert fits_its_window(page)


def test_twenty_thousand_kernels_and_names_that_look_like_markup(visit, write, listing):
    name = "</script><img/src=x>"
    bodies = {f"kernel_{n}": "EXIT" for n in range(20_000)} | {name: "F2I R0, R1; EXIT"}
    page = visit("check", write("many.sass", listing(bodies)), "--rule", "forbid F2I")
    assert page.inner_text("#detail h2") == name
    assert page.locator("img").count() == 0
    assert len(row_names(page)) == 200
    page.click("#next")
    assert page.inner_text("#count").startswith("201")
    page.locator("#matrix a").last.press("ArrowDown")
    assert page.inner_text("#count").startswith("401")
    page.fill("#filter", "kernel_19999")
    assert row_names(page) == ["kernel_19999"]


def test_an_error_is_in_view_and_stays_text(visit):
    page = visit("check", "<b>absent.so", "--rule", "forbid F2I")
    assert "there is no <b>absent.so" in page.inner_text(".urgent")


def test_sanitize_marks_both_sides_of_a_race(visit, ops):
    launch = "--grid", "1", "--block", "256", "--args", "f32[256]"
    page = visit("sanitize", ops, "--arch", "sm_90", "--kernel", "reverse", *launch)
    page.click(".items a:has(.badge:text-is('race'))")
    expect(page.locator(".card .badge")).to_have_text("race")
    assert [text.split()[0] for text in texts(page, ".hit .instruction")] == ["STS", "LDS"]


def test_diff_has_headings_reasons_and_one_column_when_narrow(visit, nvcc, ops):
    old = nvcc("old.cubin", "-cubin -lineinfo -arch=sm_90 -DSCALE=0.1f pages.cu")
    page = visit("diff", old, ops, "--arch", "sm_90")
    assert texts(page, ".heading") == [f"\u2212 Old: {old}", f"+ New: {ops}"]
    assert page.inner_text(".signature") == "scale(float*, int)"
    assert "pages.cu:" in page.inner_text(".details li:has-text('is widened')")
    assert "DFMA" not in "".join(texts(page, ".side.old"))
    assert "DFMA" in "".join(texts(page, ".side.new"))
    assert "more difference" in page.inner_text(".left-out")
    assert box(page, ".side.new")["x"] > box(page, ".side.old")["x"] + 500

    page.set_viewport_size(NARROW)
    assert box(page, ".side.new")["x"] == box(page, ".side.old")["x"]
    assert fits_its_window(page)
    assert not visit("diff", old, ops, "--arch", "sm_90", "--verbose").locator(".left-out").count()


def test_show_lists_each_function_with_its_live_registers(visit, ops):
    page = visit("show", ops, "--registers", "--kernel", "total")
    page.select_option("#arch", "sm_90")
    (row,) = texts(page, ".items .row")
    assert "registers" in row and "sm_90" in page.inner_text("#detail .faint")
    assert "live registers" in page.inner_text(".about")
    line = page.locator(".line:has-text('LDG')")
    assert "live" in line.inner_text() and line.locator(".loop").count() == 1


def test_cycles_tells_overloads_apart(visit, ops):
    page = visit("cycles", ops, "--arch", "sm_90", "--kernel", "scale")
    titles = {title.split("  ")[0] for title in texts(page, ".chart h2")}
    assert titles == {"scale(float*, int)", "scale(int*, int)"}
    assert "bound by the xu pipe (F2F)" in page.inner_text("#charts")
    page.set_viewport_size(NARROW)
    assert fits_its_window(page)


def test_time_has_its_roofline_and_its_source(visit, ops):
    launch = "--grid", "4", "--block", "256", "--args", "f32[256], f32[2048], 2048"
    page = visit("time", ops, "--kernel", "total", "--device", "H100", *launch)
    assert box(page, ".roofline circle")["y"] > box(page, ".roofline .roof")["y"]
    assert "sum += x[i]" in page.inner_text(".costs")
    page.set_viewport_size(NARROW)
    assert fits_its_window(page)


def bar_shares(row):
    return [
        track.locator("div").bounding_box()["width"] / track.bounding_box()["width"]
        for track in row.locator(".track").all()
    ]


def test_the_peaks_in_theory(visit):
    page = visit("peak", "--theory", "H100")
    assert "989.4" in page.inner_text("#charts")
    fp16, fp8 = (page.locator(f"tr:has-text('{unit} tensor')").first for unit in ("BF16", "FP8"))
    assert bar_shares(fp16) + bar_shares(fp8) == pytest.approx([0.5, 1], abs=0.01)


def test_recorded_peaks(show, data):
    recorded = json.loads((data / "h100-peak.json").read_text())
    rows = [
        Row(Peak(entry["unit"], **entry["theory"]), Measured(**entry["measured"]))
        for entry in recorded["peaks"]
    ]
    device = Device(**recorded["device"])
    page = show("".join(peak_page.render(Peaks(model_of(device), device, rows))))
    shares = [min(1, entry["share"]) for entry in recorded["peaks"]]
    assert bar_shares(page.locator("tbody")) == pytest.approx(shares, abs=0.01)
    slower = page.locator("tr:has-text('FP16 tensor'):has-text('mma.sync')")
    assert "rate 66.7%" in slower.inner_text()
    assert "only wgmma" in page.inner_text("#charts")
    page.set_viewport_size(NARROW)
    assert fits_its_window(page)


def test_a_recorded_bench(show, root, toolkit):
    stored = json.loads((root / "probes/hopper-costs.json").read_text())
    costs = {entry["kernel"]: entry for entry in stored["results"]}
    selection = Selection.parse([root / "probes/convert/f2ip.cu"], ["sm_90"], ["to_s8", "pack_s8"])
    measurements = []
    for loaded in survey(selection, Demand(EVERYTHING), as_it_is, toolkit, only_probes=True)[0]:
        cycles = 1 / costs[loaded.function.name]["calls_per_clock_per_sm"]
        figures = {"throughput": Figure(Timing(cycles, 0, 1980), {"FADD": 1})}
        subject = Subject(loaded.function, loaded.probe)
        measurements.append(Measurement("f2ip.cu", subject, figures, {"latency": "<no loop>"}))
    bench = Bench(Device(**stored["device"]), measurements, Report([], [], stored["tools"]))

    text = "\n".join(bench_view.render(bench))
    assert "throughput: 1 FADD" in text
    assert "REFUSED pack_s8, latency: <no loop>" in text
    page = show("".join(bench_page.render(bench)))
    assert stored["device"]["name"] in page.inner_text("#summary")
    slow, fast = (page.locator(f"tr:has(td:text-is('{name}'))") for name in ("to_s8", "pack_s8"))
    assert bar_shares(slow) + bar_shares(fast) == pytest.approx([0.25, 1], abs=0.02)
    assert f"{costs['pack_s8']['calls_per_clock_per_sm']:.1f}" in fast.inner_text()
    assert "F2IP" in fast.inner_text() and "refused: <no loop>" in fast.inner_text()
    page.set_viewport_size(NARROW)
    assert fits_its_window(page)
