"""The report in Chromium: a stored run of a CPU and a GPU, a real run whose cases fail, and names with markup."""

import json
import math
import os
import re
import shutil

import invented
import pytest
import stored_runs

from roofline.report.page import write_report
from roofline.report.sheets import gather

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome", "chrome"))), None)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not BROWSER, reason="there is no Chromium on PATH")]

MARKUP = "</script><img src=x onerror=alert(1)> \"'&amp; {{x}} 速度"
PHONE = {"viewport": {"width": 375, "height": 740}, "has_touch": True, "is_mobile": True}
PREFIXES = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}


class Report:
    """The page, and the stored cases from which its right figures follow."""

    def __init__(self, folder):
        run = stored_runs.with_a_gpu()
        copy = stored_runs.copy(run, folder, lambda case: case["workload"] in ("solver", "mpi_link", "operators"))
        self.cases = [case for case in map(json.loads, copy.read_text().splitlines()) if "axes" in case]
        self.largest = max(case["axes"]["size"] for case in self.measured("solver", "cpu"))
        failing = [
            stored_runs.fail(run, folder, "offsets"),
            stored_runs.fail(run, folder, "solver", backend=("numba",), size=(self.largest,)),
        ]
        self.failed = sum(path.read_text().count('"status":"failed"') for path in failing)
        named = invented.case(MARKUP, name=MARKUP)
        invented.write(folder, [named, invented.case("toy", n=1) | {"status": "skipped", "reason": MARKUP}], "zz<b>")
        sheets, found = gather(folder)
        self.cpu, self.gpu = (f"{sheets[0].machine}-{device}" for device in ("cpu", "gpu"))
        self.roofs = run.roofs
        write_report(sheets, path := folder / "report.html", [*found.notes, MARKUP])
        self.address = path.as_uri()

    def measured(self, workload, device, **axes):
        wanted = {"workload": workload, "device": device, "status": "ok"}
        return [c for c in self.cases if wanted.items() <= c.items() and axes.items() <= c["axes"].items()]

    def rate(self, device, **axes):
        [case] = self.measured("solver", device, **axes)
        return case["items"] / case["seconds"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return Report(tmp_path_factory.mktemp("page"))


@pytest.fixture(scope="module")
def browser(report):  # after the report, which forks
    with playwright.sync_playwright() as driver:
        environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
        yield driver.chromium.launch(executable_path=BROWSER, env=environment)


@pytest.fixture
def visit(browser, report):
    """Opens an address. Any error, alert or request for another file fails the test."""
    faults, pages = [], []

    def open_page(address="", **options):
        pages.append(page := browser.new_page(**{"viewport": {"width": 1366, "height": 768}} | options))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(report.address) or faults.append(request.url))
        page.goto(f"{report.address}#{address}")
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []


def rate_in(text):
    number, prefix = re.search(r"([\d.]+)\s([kMGT]?)\s?(node updates/s|B/s)", text).groups()[:2]
    return pytest.approx(float(number) * PREFIXES[prefix], rel=0.006)


def column(page, field):
    return page.locator(f".tabulator-cell[tabulator-field={field}]").all_inner_texts()


def test_the_first_screen_has_the_roofs_the_solver_and_the_failures(visit, report):
    page = visit()
    expect(page.locator("#failures")).to_contain_text(f"{report.failed:,} cases failed")
    cpu, gpu, _ = page.locator(".summary").all()
    for part in page.locator("#failures"), cpu.locator(".roofs"), gpu.locator(".counts"):
        expect(part).to_be_in_viewport(ratio=1)
    largest = max(case["axes"]["size"] for case in report.measured("solver", "gpu"))
    fastest = max(case["items"] / case["seconds"] for case in report.measured("solver", "gpu", size=largest))
    assert rate_in(gpu.locator(".rate").inner_text()) == fastest
    assert rate_in(gpu.locator(".roofs").inner_text()) == report.roofs["gpu"]["bandwidth"]["DRAM"]
    expect(gpu.locator(".share")).to_contain_text(re.compile(r"\d% of \w+ roof"))
    expect(cpu.locator(".caveat")).to_contain_text(f"up to size={report.largest}, so a smaller size is shown")


def test_a_section_whose_cases_failed_stays_and_is_short(visit, report):
    page = visit(f"{report.cpu}/offsets")
    notice = page.locator(".view:not([hidden]) .notice")
    expect(notice).to_contain_text(stored_runs.REASON)
    assert page.evaluate("document.documentElement.scrollHeight") < 1000
    count = notice.get_by_role("link").inner_text().split()[0]
    notice.get_by_role("link").click()
    expect(page.locator("#cases [role=status]")).to_contain_text(f"{count} of")
    assert all(stored_runs.REASON in text for text in column(page, "causes"))


def test_the_table_filters_and_sorts_by_value(visit, report):
    page = visit("cases")
    page.get_by_role("combobox", name="Device").select_option(report.gpu)
    page.get_by_label("Search").fill("solver variant=fused")
    rates = sorted(case["items"] / case["seconds"] for case in report.measured("solver", "gpu", variant="fused"))
    expect(page.locator(".tabulator-row")).to_have_count(len(rates))
    for order in rates[::-1], rates:
        page.get_by_role("button", name="Speed").press("Enter")
        assert list(map(rate_in, column(page, "rate"))) == order
    page.reload()  # the address holds the filters
    expect(page.locator(".tabulator-row")).to_have_count(len(rates))
    page.get_by_label("Search").fill("size=3")
    expect(page.get_by_text("No case matches")).to_be_visible()


def test_skipped_cases_are_listed_and_transfers_have_no_roof(visit, report):
    page = visit(f"cases?status=skipped&workload=solver&device={report.cpu}")
    skipped = [c for c in report.cases if (c["workload"], c["device"], c["status"]) == ("solver", "cpu", "skipped")]
    expect(page.locator("#cases [role=status]")).to_contain_text(f"{len(skipped)} of")
    page.goto(f"{report.address}#cases?status=skipped&q=numpy has no fused")
    expect(page.locator(".tabulator-row").first).to_contain_text("variant=fused")
    for search, limit in ("upload", "host transfer"), ("mpi_link", "MPI link"):
        page.goto(f"{report.address}#cases?q={search}")
        expect(page.locator(".tabulator-row").first).to_contain_text(search)
        assert set(column(page, "share")) == {f"No roof: {limit}"}


def test_cases_are_found_by_their_causes(visit, report):
    page = visit(f"cases?cause=threads&workload=solver&q=numpy&device={report.cpu}")
    expect(page.locator(".tabulator-row")).to_have_count(len(report.measured("solver", "cpu", backend="numpy")))
    assert all(re.search(r"threads [\d.]+x", text) for text in column(page, "causes"))
    page.locator(".tabulator-row").first.click()
    expect(page.locator("dialog")).to_contain_text(f"1 of {report.roofs['cpu']['threads']} threads")


def test_a_case_opens_by_keyboard_and_leads_to_its_rivals(visit, report):
    page = visit(f"cases?q=solver numba variant=blocked size=200&device={report.cpu}")
    page.locator(".case").focus()
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_contain_text(re.compile("% of the .*Time per node update.*two steps"))
    page.get_by_role("link", name="every device").press("Enter")
    expect(page.locator("#compare tbody tr")).to_have_count(1)
    cpu, gpu = page.locator("#compare tbody td").all_inner_texts()
    rates = [report.rate(device, variant="blocked", size=200) for device in ("cpu", "gpu")]
    assert [rate_in(cpu), rate_in(gpu)] == rates
    assert float(re.search(r"([\d.,]+)×", gpu)[1].replace(",", "")) == pytest.approx(rates[1] / rates[0], rel=0.006)


# The places of the markers that are drawn. Grey dots only tie a label to a line.
MARKERS = """plot => {
    const grey = getComputedStyle(plot.closest("figure").querySelector(".caption")).color;
    const drawn = [...plot.querySelectorAll("g[clip-path] > use")].filter(use => use.checkVisibility());
    return drawn.filter(use => getComputedStyle(use).fill !== grey).map(use => {
        const place = new DOMPoint(use.x.baseVal.value, use.y.baseVal.value).matrixTransform(use.getScreenCTM());
        return [place.x, place.y];
    });
}"""
# The tip at each place.
HOVER = """(plot, places) => places.map(([clientX, clientY]) => {
    plot.dispatchEvent(new PointerEvent("pointermove", {clientX, clientY, bubbles: true}));
    return document.querySelector("#tip").innerText;
})"""


@pytest.mark.parametrize("options", [{}, PHONE], ids=["desktop", "phone"])
def test_every_marker_shows_its_own_case_and_the_value_plotted(visit, report, options):
    page = visit(f"{report.gpu}/wave-solver/throughput", **options)
    plot = page.locator(f"[id='{report.gpu}/wave-solver/throughput'] .plot")
    places = plot.evaluate(MARKERS)
    cases = {"solver (" + ", ".join(f"{k}={v}" for k, v in c["axes"].items()) + ")": c for c in report.cases}
    tips = [tip.split("\n") for tip in plot.evaluate(HOVER, places)]
    assert len({tip[0] for tip in tips}) == len({*map(tuple, places)}) > 20
    rates = [cases[tip[0]]["items"] / cases[tip[0]]["seconds"] for tip in tips]
    assert [float(tip[1].split(": ")[1].replace(",", "")) * 1e6 for tip in tips] == pytest.approx(rates, rel=0.006)
    heights = [y for _, (_, y) in sorted(zip(rates, places, strict=True))]
    assert heights == sorted(heights, reverse=True)


def test_the_pointer_picks_the_nearest_point_of_a_crowded_roofline(visit, report):
    page = visit(f"{report.cpu}/rooflines")
    places = page.locator(".view:not([hidden]) .plot").first.evaluate(MARKERS)
    for x, y in [(round(x) + 3, round(y) - 2) for x, y in places[::3]]:
        page.mouse.move(x, y)
        box = page.locator("#mark").bounding_box()
        marked = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        assert math.dist(marked, (x, y)) == pytest.approx(min(math.dist(one, (x, y)) for one in places), abs=0.1)
    page.mouse.move(5, 5)
    expect(page.locator("#tip")).to_be_hidden()


@pytest.mark.parametrize("options", [{}, PHONE], ids=["desktop", "phone"])
def test_every_bar_shows_the_value_written_beside_it(visit, report, options):
    page = visit(f"{report.cpu}/wave-solver/operators", **options)
    plot = page.locator(f"[id='{report.cpu}/wave-solver/operators'] .plot")
    texts = plot.locator("text:visible", has_text=re.compile(r"^[\d.,]+ ms")).evaluate_all(
        "texts => texts.map(text => [text.textContent, text.getBoundingClientRect()])"
    )
    tips = plot.evaluate(HOVER, [(box["left"] - 5, box["top"] + box["height"] / 2) for _, box in texts])
    assert len(tips) == len(report.measured("operators", "cpu"))
    assert [text for (text, _), tip in zip(texts, tips, strict=True) if f": {text}" not in tip] == []


def test_the_keyboard_reaches_sections_and_points(visit, report):
    page = visit()
    page.locator(f"nav a[href='#{report.gpu}/wave-solver']").press("Enter")
    expect(page.locator("h1:focus")).to_contain_text(report.roofs["gpu"]["name"])
    while not page.locator(".plot:focus").count():
        page.keyboard.press("Tab")
    tips = [page.keyboard.press(key) or page.inner_text("#tip") for key in ("ArrowRight", "ArrowRight", "ArrowLeft")]
    assert tips[0] == tips[2] != tips[1] and "Time per step" in tips[0]


def test_a_link_to_a_missing_section_leads_to_its_device(visit, report):
    page = visit(f"{report.gpu}/no-such-section/figure")
    expect(page.locator("#lost")).to_be_visible()
    expect(page.locator(".view:not([hidden])")).to_have_id(report.gpu)


def test_a_series_has_one_colour_on_every_device(visit):
    page = visit("figures?figure=throughput")
    fills = (
        """svg => [...new Set([...svg.querySelectorAll("g[clip-path] > use")].map(u => getComputedStyle(u).fill))]"""
    )
    cpu, gpu = (svg.evaluate(fills) for svg in page.locator("#figures svg").all())
    assert len(gpu) == 3 and cpu[-3:] == gpu  # the CPU has NumPy besides the three variants


def test_a_phone_has_legible_figures_and_nothing_off_screen(visit, report):
    page, width = visit(**PHONE), PHONE["viewport"]["width"]
    smallest = """texts => Math.min(...texts.filter(text => text.checkVisibility()).map(text => {
        const {a, b} = text.getScreenCTM();
        return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b);
    }))"""
    for address in "overview", "compare", report.cpu, f"{report.cpu}/wave-solver", "cases?q=solver":
        page.goto(f"{report.address}#{address}")
        expect(page.locator(".view:not([hidden])")).to_have_id(address.partition("?")[0])
        assert page.locator(".view:not([hidden]) svg text").evaluate_all(smallest) > 9
        cells = page.locator(".view:not([hidden]) :is(td, .tabulator-cell, .card)")
        assert cells.evaluate_all("all => Math.max(...all.map(one => one.getBoundingClientRect().right))") <= width
        assert page.evaluate("document.documentElement.scrollWidth") == width
    assert any("% of" in text for text in column(page, "share"))
    page.get_by_role("button", name="Contents").tap()
    page.locator("nav").get_by_text("Overview").tap()
    expect(page.locator("#failures")).to_be_in_viewport()


def test_the_dark_theme_reaches_the_figures(visit, report):
    def lightness(selector, name):
        colour = page.locator(f".view:not([hidden]) {selector}").first.evaluate(f"one => getComputedStyle(one).{name}")
        return sum(map(int, re.findall(r"\d+", colour)[:3])) / 765

    page = visit(f"{report.cpu}/rooflines", color_scheme="dark")
    assert lightness("svg text", "fill") > 0.6 > 0.2 > lightness(".card", "backgroundColor")
    page.get_by_role("button", name="Dark theme").click()
    assert lightness("svg text", "fill") < 0.4 < 0.9 < lightness(".card", "backgroundColor")


def test_print_has_the_verdicts_of_every_device(visit, report):
    page = visit(color_scheme="dark")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    text = page.inner_text("body")
    for case in report.measured("solver", "gpu"):
        name = ", ".join(f"{axis}={value}" for axis, value in case["axes"].items())
        assert re.search(rf"{name}\t.*node updates/s\t.* per node update\t[\d.]+% of \w+ roof", text)
    assert "Throughput against mesh size" in text and "All cases\n" not in text
    assert page.evaluate("getComputedStyle(document.documentElement).colorScheme") == "light"


def test_users_text_stays_text(visit, report):
    page = visit()
    expect(page.locator("#overview")).to_contain_text(MARKUP)
    page.locator("#overview .matrix").get_by_role("link", name=MARKUP).click()
    expect(page.locator("#compare tbody")).to_contain_text(MARKUP)
    page.goto(f"{report.address}#cases?status=all&q=onerror")
    expect(page.locator(".tabulator-row")).to_contain_text([MARKUP, MARKUP])
    page.locator(".tabulator-row").first.click()
    expect(page.locator("dialog h2")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0


def test_without_scripts_the_figures_and_summaries_remain(visit, report):
    page = visit(java_script_enabled=False)
    expect(page.locator(f"[id='{report.gpu}/rooflines/roofline'] svg")).to_be_visible()
    expect(page.locator(f"[id='{report.gpu}'] .verdicts")).to_contain_text("node updates/s")
