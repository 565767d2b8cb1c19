"""The results of the `compare` workflow, gathered into frames."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from leaklab._report.drawing import colour_of
from leaklab._report.pages import SUMMARY_COLUMNS
from leaklab._studies.attack_cost import Cost

Row = dict[str, Any]
_CONDITIONS = ["experiment", "noise", "masks", "key", "traces"]


@dataclass(frozen=True)
class Results:
    """Each frame has a row for each result of the rule of its name."""

    builds: pd.DataFrame
    gates: pd.DataFrame
    reproduced: pd.DataFrame
    assessments: pd.DataFrame
    sweeps: pd.DataFrame
    attacks: pd.DataFrame
    """Those that recover messages."""
    key_attacks: pd.DataFrame

    @staticmethod
    def read(*groups: list[Path]) -> Results:
        builds, *tests, attacks = (
            [_flat(row, path) for path in paths for row in _rows(path)] for paths in groups
        )
        for row in builds:
            row["overhead"] = row["window_instructions"] / builds[0]["window_instructions"]
        messages = [row for row in attacks if "messages" in row]
        keys = [row for row in attacks if "messages" not in row]
        return Results(*map(pd.DataFrame, (builds, *tests, messages, keys)))

    @property
    def variants(self) -> list[str]:
        return list(self.builds.variant)

    def at_middle_noise(self, frame: pd.DataFrame) -> pd.DataFrame:
        noises = sorted(set(frame.get("noise", [])))
        return frame[frame.noise == noises[len(noises) // 2]] if noises else frame

    def colour(self, variant: str) -> str:
        return colour_of(variant, self.variants)

    def gains(self) -> pd.DataFrame:
        """By what factor each build lowers the first one's peak, for the same key and noise.

        A peak that chance could give is counted as the threshold, so the factor is a lower bound.
        """
        if self.sweeps.empty:
            return pd.DataFrame()
        is_first = self.sweeps.variant == self.variants[0]
        first = self.sweeps[is_first & (self.sweeps.verdict == "leak")]
        first = first[["key", "noise", "max_t"]].rename(columns={"max_t": "first_t"})
        pairs = self.sweeps[~is_first].merge(first, on=["key", "noise"])
        pairs = pairs[pairs.first_t.map(math.isfinite) & pairs.max_t.map(math.isfinite)]
        return pairs.assign(
            gain=pairs.first_t / pairs[["max_t", "threshold"]].max(axis=1),
            at_least=pairs.max_t < pairs.threshold,
        )

    def findings(self, most: int) -> pd.DataFrame:
        """The strongest few of each assessment."""
        rows = [
            {
                "build": row["build"],
                "model": row["model"],
                "|t|": math.inf if _is_infinite(finding) else abs(finding["t"] or math.nan),
                "kind": ", ".join(finding["components"]) or finding["kind"],
                "instruction": finding["instruction"],
                "function": finding["function"],
                "source": f"{Path(finding['file']).name}:{finding['line']}"
                if finding["file"]
                else f"{finding['address']:#010x}",
            }
            for row in records(self.assessments)
            for finding in row["listed"][:most]
        ]
        return pd.DataFrame(rows)

    def summary(self) -> pd.DataFrame:
        tests = ["max_t", "threshold", "findings", "detectable_effect", "leak", "clean"]
        gains = self.gains()
        if not gains.empty:
            gains = gains.assign(
                peak_reduction=gains.gain.mask(gains.at_least),
                peak_reduction_at_least=gains.gain.where(gains.at_least),
            )
        parts = [
            ("cost", self.builds, ["instructions", "cycles", "window_instructions", "overhead"]),
            ("gate", self.gates, tests),
            ("assessment", self.assessments, [*tests, "samples"]),
            ("sweep", self.sweeps, [*tests, "message_weight"]),
            ("sweep", gains, ["peak_reduction", "peak_reduction_at_least"]),
            ("", self.attacks, ["bit_accuracy", "message_success", "control_bit_accuracy"]),
            ("", self.key_attacks, ["key_success", "key_rank_bits", "traces_needed"]),
            ("", self.key_attacks, ["median_traces", "snr"]),
        ]
        rows = [
            {name: row.get(name) for name in SUMMARY_COLUMNS + _CONDITIONS}
            | {"metric": metric, "value": float(row[metric])}
            | {"experiment": experiment or f"{row['attack']} attack"}
            for experiment, frame, metrics in parts
            for row in records(frame)
            for metric in metrics
            if pd.notna(row.get(metric))
        ]
        return pd.DataFrame(rows)


def records(frame: pd.DataFrame) -> list[Row]:
    return [{str(key): value for key, value in row.items()} for row in frame.to_dict("records")]


def renamed(frame: pd.DataFrame, **headings: str) -> pd.DataFrame:
    """These columns alone, under these headings."""
    return frame[list(headings)].rename(columns=headings)


def _rows(path: Path) -> Iterable[Row]:
    return list(json.loads(path.read_text())["rows"])


def _is_infinite(finding: Row) -> bool:
    return str(finding.get("t_reason")).startswith("infinite")


def _flat(row: Row, path: Path) -> Row:
    row["build"] = row["variant"] + ", masks off" * (row.get("masks") == "off")
    if "model" in row and path.parts[0] != "gate":
        # The name in the job's path is short even for a model file.
        row["model"] = path.parent.name if path.stem.startswith("noise-") else path.stem
    if "verdict" in row:
        row["max_t"] = math.inf if row["max_t"] is None else row["max_t"]
        row |= {verdict: row["verdict"] == verdict for verdict in ("leak", "clean")}
    if isinstance(row.get("findings"), list):
        listed = [finding for finding in row["findings"] if not finding["declassified"]]
        row |= {"listed": listed, "findings": len(listed)}
    if "metrics" in row:
        row |= row["metrics"] | {"key": None, "order": row.get("order", 1)}
        row |= row.get("signal") or {"snr": None, "function": None}
        row.setdefault("index_bits", None)
    if "key_success" in row:
        needed = row.get("traces_by_key") or [row.get("traces_needed")]
        row["cost"] = cost = Cost.of(needed, row.get("traces", 1))
        row["median_traces"] = cost.median if cost.is_met else None
    if "message_success" in row:
        row["messages"] = row["traces"] * row["keys"]
        row["recovered"] = round(row["message_success"] * row["messages"])
        by_key = [each["bit_accuracy"] for each in row["by_key"]]
        row |= {"worst_key": min(by_key), "best_key": max(by_key), "traces": row["messages"]}
    return row
