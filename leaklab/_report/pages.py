"""Self-contained HTML pages, and the report in which every workflow ends."""

from __future__ import annotations

import base64
import functools
import hashlib
import importlib.metadata
import importlib.resources
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup, escape

from leaklab._simulation.setup import SIMULATED
from leaklab._support.files import replacing, to_json, write_text

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

SUMMARY_COLUMNS = ["target", "variant", "window", "model", "metric", "value"]
_VERDICTS = ("leak", "clean", "inconclusive", "pass", "fail")
_SCRIPTS = ("chart.js", "explorer.js", "findings.js")


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    """It is also saved, unrounded, as `tables/NAME.csv`."""
    frame: pd.DataFrame
    caption: str = ""
    formats: Mapping[str, str] = field(default_factory=dict)
    """By column, what `format` takes."""

    @property
    def numeric(self) -> list[bool]:
        return [kind.kind in "iuf" for kind in self.frame.dtypes]

    @property
    def has_verdicts(self) -> bool:
        return any(cell.partition(" (")[0] in _VERDICTS for row in self.rows[1:] for cell in row)

    @property
    def rows(self) -> list[list[str]]:
        """As text, with the heading first."""
        heading = [str(column) for column in self.frame.columns]
        formats = [self.formats.get(column) for column in heading]
        return [heading, *(list(map(_cell, row, formats)) for row in self.frame.itertuples(False))]


@dataclass(frozen=True, eq=False)
class Picture:
    name: str
    """It is also saved as `figures/NAME.svg`."""
    figure: Figure
    caption: str = ""

    @functools.cached_property
    def svg(self) -> str:
        from leaklab._report.drawing import to_svg

        return to_svg(self.figure)

    @property
    def address(self) -> str:
        """As an image, a figure can neither run a script nor clash with another's identifiers."""
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg.encode()).decode()


@dataclass(frozen=True)
class Explorer:
    """Curves that a reader can zoom, and follow from a peak to its source line."""

    curves: Mapping[str, Mapping[str, Any]]
    """By title, what `explorable` gives."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[str | list[str] | Table | Picture | Explorer]
    """Text is a paragraph, with code in backticks. A list of texts is a list of points."""


def render(template: str, path: Path, /, **context: Any) -> None:
    """Fill a file of `templates/`, escaping every value, and write it atomically."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("leaklab._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["prose"] = _prose
    environment.tests["table"] = lambda block: isinstance(block, Table)
    environment.tests["picture"] = lambda block: isinstance(block, Picture)
    environment.tests["explorer"] = lambda block: isinstance(block, Explorer)
    environment.globals["verdicts"] = _VERDICTS
    templates = importlib.resources.files("leaklab._report") / "templates"
    script = "\n".join((templates / name).read_text("utf-8") for name in _SCRIPTS)
    common = {
        "version": importlib.metadata.version("leaklab"),
        "simulated": SIMULATED,
        "script": Markup(script),
        # A page may run this one script and no other.
        "script_digest": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    write_text(path, environment.get_template(template).render(common | context))


def write_report(
    path: Path,
    *,
    title: str,
    lead: str,
    sections: Sequence[Section],
    summary: pd.DataFrame,
    headline: Sequence[Table] = (),
    conclusion: Sequence[str] = (),
    notes: Sequence[str] = (),
    printed: Sequence[Path] | None = None,
) -> None:
    """Write the page at `path`, and beside it `summary.csv`, `tables/`, `figures/` and `print/`.

    `summary` has `SUMMARY_COLUMNS`, and more if it needs them. The terminal shows the `headline`
    tables and the `conclusion`. `notes`, on what was left out or scaled down, open the page and
    close the terminal. A report that fills `print/` itself names its results there in `printed`.
    """
    further = [column for column in summary.columns if column not in SUMMARY_COLUMNS]
    files = {"summary.csv": to_csv(summary[SUMMARY_COLUMNS + further])}
    blocks = [block for section in sections for block in section.blocks]
    for block in blocks:
        if isinstance(block, Table):
            files[f"tables/{block.name}.csv"] = to_csv(block.frame)
        elif isinstance(block, Picture):
            files[f"figures/{block.name}.svg"] = block.svg
    for name, text in files.items():
        write_text(path.parent / name, text)
    render("report.html", path, title=title, lead=lead, sections=sections, notes=notes)
    if printed is None:
        _write_for_print(path.parent / "print", blocks)
    outline = {
        "format_version": 1,
        "headline": [{"caption": table.caption, "rows": table.rows} for table in headline],
        "conclusion": list(conclusion),
        "notes": [*notes, SIMULATED],
        "files": [*files, *map(str, printed or ())],
    }
    write_text(path.parent / "logs" / "report.json", to_json(outline))


def _write_for_print(folder: Path, blocks: Sequence[object]) -> None:
    """It shrinks the figures, so it comes after the page."""
    from leaklab._report.printing import fit_to_print, plotted_data, to_latex, to_pdf

    for block in blocks:
        if isinstance(block, Table):
            write_text(folder / f"{block.name}.tex", to_latex(block.rows, block.numeric))
        elif isinstance(block, Picture):
            write_text(folder / f"{block.name}.csv", to_csv(plotted_data(block.figure)))
            fit_to_print(block.figure)
            with replacing(folder / f"{block.name}.pdf") as scratch:
                scratch.write_bytes(to_pdf(block.figure))


def _prose(text: str) -> Markup:
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _cell(value: Any, style: str | None) -> str:
    import pandas as pd

    if pd.isna(value):
        return "-"
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if math.isinf(value):
        return "infinite"
    return format(value, style or (",.0f" if abs(value) >= 1000 else ".3g"))


def to_csv(frame: pd.DataFrame) -> str:
    def inert(value: Any) -> Any:
        """A spreadsheet would take such text for a formula."""
        is_formula = isinstance(value, str) and re.match(r"[=+@\t\r]|-.", value)
        return f"'{value}" if is_formula else value

    texts = {name: frame[name].map(inert) for name in frame if frame[name].dtype.kind == "O"}
    safe = frame.assign(**{str(name): text for name, text in texts.items()}).rename(columns=inert)
    return safe.to_csv(index=False, float_format="%.10g", lineterminator="\n")
