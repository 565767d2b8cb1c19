"""A reader uses the pages offline, in Chromium."""

import re

import pandas as pd
import pytest
from conftest import ASSEMBLY_HEAD, need
from playwright.sync_api import expect, sync_playwright

import leaklab
from leaklab._report.explorer import explorable
from leaklab._report.pages import Explorer, Section, Table, render

#: A weak leak, then a strong one upward and another downward: single samples among 300,000.
LONG = """
    movw r3, #15000
1:  .rept 8; nop; .endr; subs r3, #1; bne 1b
    ldrb r2, [r0] // weak '</script><img src=x onerror=alert(1)>
    movw r3, #7500
2:  .rept 8; nop; .endr; subs r3, #1; bne 2b
    ldr r1, [r0, #4] // upward
    ldrh r2, [r0, #8] // downward
    movw r3, #7500
3:  .rept 8; nop; .endr; subs r3, #1; bne 3b
    bx lr
"""
WEAK, UPWARD, DOWNWARD, LAST = 150_001, 225_003, 225_004, 300_006
#: Sixty lines that leak, the last after a long text.
MANY = "ldr r2, [r0, #4] // first\n.rept 200; nop; .endr\n"
MANY += "".join(f"ldrb r2, [r0, #{n % 4}] // number {n}\n" for n in range(58))
MANY += f"ldrh r3, [r0, #8] // {'long ' * 60}end\nbx lr"
MANIFEST = """sources = ["code.S"]
call = "f"
args = ["key"]
buffers.key = { size = 12, role = "secret", fixed = "00000000ffffffff00000000" }
"""


def target_in(folder, code):
    (folder / "code.S").write_text(f"{ASSEMBLY_HEAD}{code}\n.size f, . - f\n")
    (folder / "code.toml").write_text(MANIFEST)
    return folder / "code.toml"


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """A study's report with two curves, and the findings of the second."""
    long, many = (
        leaklab.tvla(
            target_in(tmp_path_factory.mktemp("code"), code),
            model=model,
            traces=512,
            fixed_values=1,
        )
        for code, model in ((LONG, "value"), (MANY, "transition"))
    )
    folder = tmp_path_factory.mktemp("pages")
    many.write(report=folder / "findings.html")
    verdicts = {"build": ["plain"], **{f"model {n}": ["leak (390 at 5,000)"] for n in range(4)}}
    table = Table("t", pd.DataFrame(verdicts | {"attack": ["99.9%"]}))
    curves = Explorer({"long": explorable(long), "many": explorable(many)})
    sections = [Section("Results", [table, curves])]
    render("report.html", folder / "report.html", title="", lead="", notes=[], sections=sections)
    assert (folder / "report.html").stat().st_size < 100_000
    return folder


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"))


class Reader:
    def __init__(self, page, folder):
        self.page, self.folder = page, folder
        self.canvas, self.detail = page.locator(".explorer canvas"), page.locator(".explorer pre")
        self.panel, self.rows = page.locator(".panel"), page.locator(".rows a")

    def open(self, name, width=1280):
        self.page.set_viewport_size({"width": width, "height": 900})
        self.page.goto((self.folder / f"{name}.html").as_uri())
        self.wait()

    def wait(self):
        expect(self.page.locator("[aria-busy=true]")).to_have_count(0)

    def shown(self):
        return list(map(int, re.findall(r"\d+", self.canvas.get_attribute("aria-label"))))

    def pixel(self, sample, height=0.3):
        self.canvas.scroll_into_view_if_needed()
        box, (low, high) = self.canvas.bounding_box(), self.shown()
        share = (sample - low + 0.5) / (high - low + 1)
        return box["x"] + 52 + share * (box["width"] - 66), box["y"] + height * box["height"]

    def drag(self, low, high):
        start, end = self.pixel(low), self.pixel(high)
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end)
        self.page.mouse.up()

    def chosen(self):
        return int(re.match(r"Sample ([\d,]+)", self.detail.inner_text())[1].replace(",", ""))

    def picture(self):
        return self.canvas.evaluate("canvas => canvas.toDataURL()")

    def drawn_height(self):
        """The share of the chart's height over which anything blue is drawn."""
        return self.canvas.evaluate("""canvas => {
            const { width, height, data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            const rows = new Set();
            for (let i = 0; i < data.length; i += 4) if (data[i + 3] > 99 && data[i + 2] > data[i] + 45) rows.add(Math.floor(i / 4 / width));
            return rows.size / height;
        }""")


@pytest.fixture(scope="module")
def tab(browser):
    page, trouble = browser.new_context(offline=True).new_page(), []
    for event in ("pageerror", "dialog"):
        page.on(event, lambda what: trouble.append(what))
    page.on("console", lambda message: message.type == "error" and trouble.append(message))
    return page, trouble


@pytest.fixture
def reader(tab, pages):
    page, trouble = tab
    page.goto("about:blank")
    trouble.clear()
    yield Reader(page, pages)
    assert not trouble


def test_from_a_peak_to_its_line(reader):
    reader.open("report")
    assert reader.shown() == [0, LAST] and reader.chosen() == UPWARD
    reader.drag(140_000, 160_000)
    assert 130_000 < reader.shown()[0] < WEAK < reader.shown()[1] < 170_000
    reader.page.mouse.click(*reader.pixel(WEAK))
    assert reader.chosen() == WEAK
    assert "code.S:10\nldrb r2, [r0] // weak '</script><img" in reader.detail.inner_text()
    reader.page.get_by_text("Show all", exact=True).click()
    assert reader.shown() == [0, LAST]


def test_a_click_takes_the_peak_on_its_side_and_a_quiet_sample_is_no_leak(reader):
    reader.open("report")
    for height, sample, line in ((0.55, DOWNWARD, "// downward"), (0.3, UPWARD, "// upward")):
        reader.page.mouse.click(*reader.pixel(UPWARD, height))
        assert reader.chosen() == sample and line in reader.detail.inner_text()
    reader.page.mouse.click(*reader.pixel(50_000))
    assert "below the threshold" in reader.detail.inner_text()


def test_the_deepest_zoom_shows_a_leak_where_there_is_one_and_only_there(reader):
    reader.open("report")
    for _ in range(9):
        reader.page.get_by_text("Zoom in").click()
    low, high = reader.shown()
    assert high - low == 16 and low < UPWARD < high and reader.drawn_height() > 0.5
    for _ in range(6):
        reader.canvas.press("ArrowRight")
    assert reader.shown()[0] > DOWNWARD + 5 and reader.drawn_height() < 0.05


def test_the_keyboard_zooms_pans_and_steps_between_peaks(reader):
    reader.open("report")
    reader.canvas.press("p")
    assert reader.chosen() == WEAK
    reader.canvas.press("n")
    assert reader.chosen() == UPWARD
    for _ in range(8):
        reader.canvas.press("+")
    reader.canvas.press("n")
    assert reader.chosen() == DOWNWARD
    before = reader.shown()
    reader.canvas.press("ArrowLeft")
    assert reader.shown() == [each - 4 for each in before]
    reader.canvas.press("Home")
    assert reader.shown() == [0, LAST]


def test_after_back_the_menu_names_the_curve_that_is_shown(reader):
    reader.open("report")
    reader.page.get_by_label("Curve").select_option("many")
    shown = reader.shown()
    reader.open("findings")
    reader.page.go_back()
    reader.wait()
    assert reader.page.get_by_label("Curve").input_value() == "many"
    assert reader.shown() == shown != [0, LAST]


def test_a_stray_release_or_a_scroll_changes_nothing(reader):
    reader.open("report")
    mouse, (x, y) = reader.page.mouse, reader.pixel(100_000)
    before = reader.picture()
    mouse.move(5, y)
    mouse.down()
    mouse.move(x, y)
    mouse.up()
    reader.page.evaluate("getSelection().empty()")
    mouse.down()
    mouse.move(x + 80, y)
    assert reader.picture() != before
    reader.canvas.dispatch_event("pointercancel")
    mouse.up()
    assert reader.picture() == before


def test_a_peak_opens_its_finding_and_a_finding_shows_its_peak(reader):
    reader.open("findings")
    reader.page.mouse.click(*reader.pixel(0))
    expect(reader.panel.locator(".line.here").first).to_contain_text("// first")
    reader.page.get_by_label("Search").fill("LDRH end")
    expect(reader.rows).to_have_count(1)
    reader.rows.click()
    expect(reader.panel.locator(".line.here").first).to_contain_text(f"{'long ' * 60}end")
    expect(reader.panel.locator(".line.met").last).to_contain_text("ldrb r2")
    assert reader.chosen() == 259 and "Remedy: " in reader.panel.inner_text()
    reader.page.mouse.click(*reader.pixel(0))
    expect(reader.page.locator(".rows [aria-current]")).to_contain_text("// first")
    reader.page.mouse.click(*reader.pixel(100))
    expect(reader.panel).to_contain_text("belongs to no finding")


def test_findings_are_paged_sorted_and_filtered(reader):
    reader.open("findings")
    pager = reader.page.locator(".pager")
    expect(pager).to_contain_text("1 to 25 of 60")
    reader.page.get_by_label("Sort by").select_option("File and line")
    pager.get_by_text("Next").click()
    expect(reader.rows.first).to_contain_text("// number 24")
    reader.page.get_by_label("Search").fill("no such text")
    expect(pager).to_contain_text("No line matches")
    reader.page.locator(".functions button").click()
    expect(pager).to_contain_text("1 to 25 of 60")


def test_at_390_pixels_nothing_is_cut_off(reader):
    for name, wanted in (("report", "99.9%"), ("findings", "Remedy: ")):
        reader.open(name, width=390)
        box = reader.page.get_by_text(wanted).bounding_box()
        assert box["x"] + box["width"] <= 390
        assert reader.page.evaluate("document.documentElement.scrollWidth") == 390
    reader.page.locator(".worst").click()
    expect(reader.page.locator(".remedy")).to_be_in_viewport()
