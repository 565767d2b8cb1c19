"""Which stored traces an assessment takes, and in which class."""

from __future__ import annotations

from dataclasses import dataclass

from leaklab._assessment.plan import Plan
from leaklab._support.plugins import load_function
from leaklab._tracefiles import screening
from leaklab._tracefiles.classes import Groups, fixed_and_random, labelled
from leaklab._tracefiles.tracefile import TraceFile

#: Odd rows this unevenly shared between the classes are hardly an accident.
_UNEVEN = 1e-3


@dataclass(frozen=True)
class SoundRows:
    file: TraceFile
    groups: Groups
    doubts: list[str]
    """Why finding nothing in them would not mean `clean`."""


def _is_uneven(marks: Groups, groups: Groups) -> bool:
    from scipy.special import bdtr

    count, fixed, share = int(marks.sum()), int(groups[marks].sum()), groups.mean()
    return bool(2 * min(bdtr(fixed, count, share), bdtr(count - fixed, count, 1 - share)) < _UNEVEN)


def sound_rows(file: TraceFile, plan: Plan) -> SoundRows:
    faults, note = screening.find_faults(file, plan.traces, spares_signal=False), ""
    if plan.labels:
        groups = labelled(file, plan.traces, load_function(plan.labels, "labels"), 2).astype(bool)
    else:
        split = fixed_and_random(file, plan.vary, ~faults.marked(screening.UNLABELLED))
        faults.add(screening.MISLABELLED, split.mislabelled)
        groups, note = split.groups, split.note
    # What is left out must not be the leak itself, as a rare, strong one would be.
    for fault in (screening.ZEROED, screening.STUCK, screening.GAPPED, screening.GLITCHED):
        marks = faults.marked(fault)
        if any(marks[own].sum() > own.sum() / 2 for own in (groups, ~groups)):
            del faults.rows[fault]
            faults.doubts.append(f"most traces of one class {fault}")
        elif marks.any() and _is_uneven(marks, groups):
            faults.doubts.append(
                f"of the {marks.sum():,} traces that {fault}, {groups[marks].sum():,} are of the "
                "fixed class, so they may be a rare leak; look at them"
            )
    sound = screening.without(file, faults)
    sound.notes += [note] * bool(note)
    return SoundRows(sound, groups[~faults.marked()], faults.doubts)
