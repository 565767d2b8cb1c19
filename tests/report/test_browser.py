"""A reader zooms a t-curve and goes from a peak to its source line, offline, in Chromium."""

import re

import numpy as np
import pandas as pd
import pytest
from conftest import need
from playwright.sync_api import sync_playwright
from workflow_runs import SMALL

import leaklab
from leaklab._report.curves import envelope
from leaklab._report.pages import Table
from leaklab._report.printing import to_latex

#: A weak leak and a strong one, each a single sample among a million.
CODE = """
    movw r3, #50000
1:  .rept 8; nop; .endr; subs r3, #1; bne 1b
    ldrb r2, [r0] // weak '</script><img src=x onerror=alert(1)>
    movw r3, #50000
2:  .rept 8; nop; .endr; subs r3, #1; bne 2b
    ldr r1, [r0, #4] // strong
    bx lr
"""
KEY = f'key = {{ size = 8, role = "secret", fixed = "{"00" * 8}" }}'


def test_from_a_peak_to_its_line(firmware, tmp_path):
    browser_path, target = need("chromium"), firmware(CODE, KEY, '["key"]')
    study = SMALL | {"targets": {"own": str(target)}, "models": ["value"]}
    study |= {"sweep": {"keys": 0, "message_weights": []}}
    report = leaklab.run(config=study, out=tmp_path / "out", cores=1).report
    assert report.stat().st_size < 600_000
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=browser_path)
        page, trouble = browser.new_context(offline=True).new_page(), []
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda what: trouble.append(what))
        page.goto(report.as_uri())
        canvas, detail = page.locator(".explorer canvas"), page.locator(".explorer pre")

        def shown():
            return list(map(int, re.findall(r"\d+", canvas.get_attribute("aria-label"))))

        assert shown() == [0, 1_000_004]
        assert "case0.S:13\nldr r1, [r0, #4] // strong" in detail.inner_text()
        canvas.scroll_into_view_if_needed()
        box = canvas.bounding_box()
        middle, height = box["x"] + 52 + (box["width"] - 66) / 2, box["y"] + 50
        page.mouse.move(middle - 40, height)
        page.mouse.down()
        page.mouse.move(middle + 40, height)
        page.mouse.up()
        assert 400_000 < shown()[0] < 500_000 < shown()[1] < 600_000
        page.mouse.click(middle, height)
        assert detail.inner_text().startswith("Sample 500,001, t = ")
        assert "case0.S:10\nldrb r2, [r0] // weak '</script><img" in detail.inner_text()
        page.get_by_text("Show all", exact=True).click()
        assert shown() == [0, 1_000_004] and not trouble


@pytest.mark.parametrize("seed", range(5))
def test_thinning_keeps_every_stretchs_peak(seed):
    curve = np.random.default_rng(seed).standard_cauchy(1_000_003)
    positions, kept = envelope(curve, 100)
    assert len(kept) <= 200 and np.array_equal(curve[positions], kept)
    assert (kept.min(), kept.max()) == (curve.min(), curve.max())


def test_text_stays_text_in_latex():
    table = Table("t", pd.DataFrame({"a|b": ["[\\input{x}] & 5% $_^"], "n": [1500]}))
    assert to_latex(table).splitlines()[2:5] == [
        r"a\textbar{}b & n \\",
        r"\midrule",
        r"{[}\textbackslash{}input\{x\}] \& 5\% \$\_\textasciicircum{} & 1,500 \\",
    ]
