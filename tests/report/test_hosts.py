"""What code hosts are given, by their own documentation."""

import json
import re
import tomllib
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

import leaklab
from leaklab._report.hosts import sarif
from leaklab._report.hosts.line_hash import LineHashes

SOURCE = """#include <stdint.h>
#define STEP __attribute__((noinline)) void
STEP old(const volatile uint32_t *key) { (void)key[0]; }
STEP added(const volatile uint32_t *key) {
    (void)key[1]; (void)key[2];
    (void)key[3];
}
void f(const uint32_t *key) {
    old(key);
    MORE
    __asm__ volatile("");
}
"""
MANIFEST = """
sources = ["code.c"]
call = "f"
args = ["key"]
buffers.key = { size = 16, role = "secret" }
"""
FILES = {"sarif": "out.sarif", "junit": "out.xml", "markdown": "out.md", "report": "out.html"}
FILES |= {"annotations": "out.txt", "code-quality": "out.json"}
REPORTS = [word for flag, name in FILES.items() for word in (f"--{flag}", name)]
QUICK = {"model": "bus.toml", "traces": 600, "classes": ["zeros"]}
BUS = "[weights]\nresult = 1\nbus = 1\n"


def gate_in(folder, more, above="", **options):
    (folder / "code.c").write_text(above + SOURCE.replace("MORE", more))
    (folder / "code.toml").write_text(MANIFEST)
    (folder / "bus.toml").write_text(BUS)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        gate = leaklab.check("code.toml", baseline="known.toml", **QUICK, **options)
        names = {flag.replace("-", "_"): name for flag, name in FILES.items() if flag != "report"}
        gate.write(**names)
    return {flag: (folder / name).read_text() for flag, name in names.items()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Below a repository's root, with `old` in the baseline."""
    root = tmp_path_factory.mktemp("repository")
    (root / ".git").mkdir()
    (below := root / "firm ware").mkdir()
    gate_in(below, "", update=True, opts=["O1", "O2"])
    return below


@pytest.fixture(scope="module")
def reports(folder):
    return gate_in(folder, "added(key);", opts=["O1", "O2"])


def test_sarif_has_one_result_for_each_new_line_and_none_for_a_known_one(reports):
    (run,) = json.loads(reports["sarif"])["runs"]
    places = [result["locations"][0]["physicalLocation"] for result in run["results"]]
    assert {place["artifactLocation"]["uri"] for place in places} == {"firm%20ware/code.c"}
    assert sorted(list(place["region"].values()) for place in places) == [
        [5, 5, 5, 32],
        [6, 5, 6, 18],
    ]
    hashes = {each["partialFingerprints"]["primaryLocationLineHash"] for each in run["results"]}
    assert len(hashes) == 2
    assert all(
        "clang O1" in (m := each["message"]["text"]) and "O2" in m for each in run["results"]
    )
    assert {each["function"] for each in run["properties"]["accepted"]} == {"f", "old"}


def test_sarif_has_what_github_requires(reports):
    (run,) = json.loads(reports["sarif"])["runs"]
    rules = run["tool"]["driver"]["rules"]
    for rule in rules:
        for name in ("shortDescription", "fullDescription", "help"):
            assert 0 < len(rule[name]["text"]) <= 1024
    for result in run["results"]:
        assert rules[result["ruleIndex"]]["id"] == result["ruleId"]
        linked = re.findall(r"(?<!\\)\]\((\d+)\)", result["message"]["text"])
        assert linked == [str(each["id"]) for each in result["relatedLocations"]] != []


def test_sarif_keeps_the_worst_where_github_would_cut(folder, reports, monkeypatch):
    monkeypatch.setattr(sarif, "_MOST_RESULTS", 1)
    (run,) = json.loads(gate_in(folder, "added(key);", opts=["O1", "O2"])["sarif"])["runs"]
    assert run["results"] == json.loads(reports["sarif"])["runs"][0]["results"][:1]
    assert run["properties"]["resultsLeftOut"] == 1


def test_a_line_hash_ignores_blanks_and_line_ends_and_counts_look_alikes():
    """Against the hash's definition, rolled a character at a time."""
    lines = ["int a;", "\tint  b;", "é 𝄞", *["x" * 120] * 3, ""]
    units = "".join(line + "\n" for line in lines).replace(" ", "").replace("\t", "")
    units = [*memoryview(units.encode("utf-16-le")).cast("H"), 0xFFFF, *[0] * 100]
    rolling, expected = 0, []
    for end, unit in enumerate(units):
        leaving = units[end - 100] if end >= 100 else 0
        rolling = (37 * rolling + unit - 37**100 * leaving) % 2**64
        if end == 99 or (end > 99 and units[end - 100] == 10):
            expected.append(f"{rolling:x}")
    hashes = LineHashes("".join(line + "\r\n" for line in lines))
    copies = [1, 1, 1, 1, 2, 3, 1]
    assert [hashes.of(n + 1) for n in range(7)] == list(map("{}:{}".format, expected, copies))


def test_junit_names_and_gitlab_fingerprints_survive_moved_code(folder, reports):
    def names(written):
        cases = ElementTree.fromstring(written["junit"]).iter("testcase")
        return sorted((case.get("classname"), case.get("name")) for case in cases)

    def fingerprints(written):
        return sorted(each["fingerprint"] for each in json.loads(written["code_quality"]))

    above = '\n__attribute__((noinline)) void pad(void) { __asm__ volatile("nop; nop"); }\n'
    moved = gate_in(folder, "pad(); added(key);", above, opts=["O1", "O2"])
    assert names(moved) == names(reports) and len(set(names(moved))) == 10
    assert not re.search("0x", str(names(moved)))
    assert fingerprints(moved) == fingerprints(reports) and len(set(fingerprints(moved))) == 2
    assert ElementTree.fromstring(moved["junit"]).get("failures") == "4"


def test_gitlab_gets_the_fields_that_it_requires(reports):
    for each in json.loads(reports["code_quality"]):
        assert each["description"] and each["check_name"] and each["severity"] == "critical"
        assert each["location"]["path"] == "firm ware/code.c"
        assert each["location"]["lines"]["begin"] in (5, 6)


def test_markdown_has_new_before_known(reports):
    statuses = re.findall(r"^\| (new|known) ", reports["markdown"], re.M)
    assert statuses == ["new", "new", "known", "known"] * 2


def test_annotations_are_ten_at_most_and_say_how_many_more(folder):
    loads = "".join(f"(void)((const volatile char *)key)[{n}];\n" for n in range(12))
    *shown, last = gate_in(folder, loads, opts=["O2"])["annotations"].splitlines()
    pattern = r"::error file=firm ware/code\.c,line=\d+,title=new%3A [^:,]+::.*%0ARemedy: .*"
    assert len(shown) == 9 and all(re.fullmatch(pattern, line) for line in shown)
    assert last.startswith("::error title=leaklab::3 more lines")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_markup_stays_text_and_a_reason_reaches_every_report(invoke, tmp_path):
    from markdown_it import MarkdownIt

    name, reason = "<script>[x](y)|*$z$*&{0}", "<img src=x> is public"
    (folder := tmp_path / "<b>#1, %20").mkdir()
    (folder / "a<i>.S").write_text(
        f'.syntax unified\n.thumb\n.global f\nf:\n.type "{name}", %function\n"{name}":\n'
        f'ldr r2, [r0] // </pre><script>\nstart: ldr r3, [r0, #4]\nend: bx lr\n.size "{name}", . - f\n'
    )
    manifest = folder / "<u>.toml"
    manifest.write_text(
        MANIFEST.replace("code.c", "a<i>.S") + f'declassify."start..end" = "{reason}"'
    )
    flags = ["--model", "value", "--traces", 600, "--baseline", "known.toml", "--update"]
    terminal = invoke("check", manifest, *REPORTS, *flags).stdout
    assert name in terminal and reason in terminal
    (section,) = tomllib.loads((tmp_path / "known.toml").read_text())["target"]
    assert section["finding"][0]["function"] == name

    rendered = Page(MarkdownIt().enable("table").render((tmp_path / "out.md").read_text()))
    html = Page((tmp_path / "out.html").read_text())
    for page in html, rendered:
        assert name in page.text and reason in page.text
        assert not set(page.tags) & {"b", "u", "i", "em"}
    assert html.tags.count("script") == 1 and not set(rendered.tags) & {"img", "a", "script"}
    junit = ElementTree.parse(tmp_path / "out.xml").getroot()
    assert reason in "".join(junit.itertext()) and name in junit.find(".//failure").get("message")
    (run,) = json.loads((tmp_path / "out.sarif").read_text())["runs"]
    (result,) = run["results"]
    assert r"<script>\[x\](y)|*$z$*&{{0}}" in result["message"]["text"]
    uri = result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert uri == "%3Cb%3E%231%2C%20%2520/a%3Ci%3E.S"
    assert run["properties"]["accepted"][0]["reason"] == reason
    assert (tmp_path / "out.txt").read_text().startswith("::error file=<b>#1%2C %2520/a<i>.S,")
