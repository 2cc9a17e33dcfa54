"""The page, in a real browser."""

import json
import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from sassprobe.backends.device import Device
from sassprobe.binary.scan import Demand
from sassprobe.isa.opcodes import EVERYTHING
from sassprobe.loading.survey import as_it_is, survey
from sassprobe.measure.bench import Bench, Figure, Measurement
from sassprobe.measure.timing import Timing
from sassprobe.probe.harness import Subject
from sassprobe.report.formats.html import render_bench
from sassprobe.report.views.bench import render
from sassprobe.results import Report
from sassprobe.targets.selection import Selection

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM and not os.environ.get("CI"), reason="Chromium is not on PATH"),
]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def visit(browser, cli, tmp_path):
    page = browser.new_context(offline=True).new_page()
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))

    def open_report(*arguments):
        cli(*arguments, "--format", "html", "--output", "page.html")
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_report
    assert (len(requests), errors) == (1, [])
    page.close()


def test_a_cell_opens_its_listing_with_the_hits_marked(visit, fatbin):
    page = visit("check", fatbin, "--rule", "forbid MUFU.SIN")
    assert page.locator("#matrix thead th").all_inner_texts() == ["function", "sm_80", "sm_90"]
    page.select_option("#status", label="fail")
    assert page.locator("#matrix tbody tr").count() == 2
    page.fill("#filter", "interp")
    page.locator("#matrix button").last.click()
    assert page.inner_text("#detail h2") == "interpret"
    (hit,) = page.locator("#detail .hit.loop").all_inner_texts()
    assert "MUFU.SIN" in hit


def test_twenty_thousand_kernels_and_names_that_look_like_markup(visit, write, listing):
    name = "</script><img/src=x>"
    bodies = {f"kernel_{n}": "EXIT" for n in range(20_000)} | {name: "F2I R0, R1; EXIT"}
    page = visit("check", write("many.sass", listing(bodies)), "--rule", "forbid F2I")
    assert page.inner_text("#detail h2") == name
    assert page.locator("img").count() == 0
    assert page.locator("#matrix tbody tr").count() == 200
    page.click("#next")
    assert page.inner_text("#count").startswith("201")
    page.fill("#filter", "kernel_19999")
    assert page.locator("#matrix tbody tr").count() == 1


def test_the_chart_of_peaks(visit):
    page = visit("peak", "--theory", "H100")
    assert "989.4" in page.inner_text("#charts")
    widths = [bar.bounding_box()["width"] for bar in page.locator(".track div").all()]
    assert widths[1] == pytest.approx(2 * widths[0], abs=1)  # FP32 beside FP64


def test_the_chart_and_table_of_a_bench(browser, root, toolkit):
    """Only the drawing: the figures are read from the catalogue's stored ones."""
    stored = json.loads((root / "probes/hopper-costs.json").read_text())
    costs = {entry["kernel"]: entry for entry in stored["results"]}
    selection = Selection.parse([root / "probes/convert/f2ip.cu"], ["sm_90"], ["to_s8", "pack_s8"])
    measurements = []
    for loaded in survey(selection, Demand(EVERYTHING), as_it_is, toolkit, only_probes=True)[0]:
        cycles = 1 / costs[loaded.function.name]["calls_per_clock_per_sm"]
        figures = {"throughput": Figure(Timing(cycles, 0, 1980), {"FADD": 1})}
        subject = Subject(loaded.function, loaded.probe)
        measurements.append(Measurement("f2ip.cu", subject, figures, {"latency": "<no loop>"}))
    bench = Bench(Device(**stored["device"]), measurements, Report())

    text = "\n".join(render(bench))
    assert "throughput: 1 FADD" in text
    assert "REFUSED pack_s8, latency: <no loop>" in text
    page = browser.new_page()
    page.set_content("".join(render_bench(bench)))
    assert "<no loop>" in page.inner_text("#charts")
    slow, fast = sorted(bar.bounding_box()["width"] for bar in page.locator(".track div").all())[
        -2:
    ]
    assert fast / slow == pytest.approx(4, rel=0.05)
