"""What `tvla` returns, and `check` for each build."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from leaklab._assessment.record import AssessmentRecord
from leaklab._findings.finding import Finding
from leaklab._support.arguments import guards_files
from leaklab._support.files import replacing

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Assessment(AssessmentRecord):
    @guards_files
    def save_curves(self, path: str | os.PathLike[str]) -> None:
        """Write a `.npz` of `t_by_order`, `addresses`, and each sample's index into `functions`."""
        names, index = np.unique(self.functions(), return_inverse=True)
        with replacing(Path(path)) as scratch, scratch.open("wb") as file:
            curves = self.t_by_order.astype(np.float32)
            np.savez_compressed(
                file,
                format_version=1,
                t_by_order=curves,
                addresses=self.addresses,
                functions=names,
                function=index,
            )

    def plot(self, ax: Axes | None = None) -> Figure:
        """t along the window, labelled by function, and its peak against the number of traces.

        With `ax`, t alone is drawn there.
        """
        from leaklab._report.curves import assessment_figure

        return assessment_figure(self, ax)

    def to_frame(self) -> pd.DataFrame:
        """One row for each finding."""
        frame = findings_frame(self.findings)
        if self.target:
            return frame
        return frame.assign(sample=[vars(each)["sample"] for each in self.findings])

    def to_lines(self) -> list[str]:
        """What the command prints."""
        from leaklab._report import stored_text, terminal

        return (terminal if self.target else stored_text).assessment_lines(self)  # type: ignore[no-any-return]

    @guards_files
    def write(self, *, report: str | os.PathLike[str]) -> None:
        """Write an HTML page."""
        from leaklab._report import findings_page, stored_text

        (findings_page if self.target else stored_text).write_assessment(self, Path(report))


def findings_frame(findings: list[Finding]) -> pd.DataFrame:
    import pandas as pd

    columns = ["kind", "address", "instruction", "function", "file", "line", "components", "t"]
    columns += ["order", "effect", "gaps", "visits", "declassified", "remedy", "bits", "cause"]
    return pd.DataFrame([[getattr(f, name) for name in columns] for f in findings], columns=columns)
