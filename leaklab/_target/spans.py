"""Arithmetic on stretches of addresses."""

from __future__ import annotations

from collections.abc import Iterable


def union(spans: Iterable[range]) -> list[range]:
    merged: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and span.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, span.stop))
        elif span:
            merged.append(span)
    return merged


def overlap(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


def gaps(span: range, taken: Iterable[range]) -> list[range]:
    """What is left of `span`."""
    edges = [span.start, *(edge for t in union(taken) for edge in (t.start, t.stop)), span.stop]
    pairs = zip(edges[::2], edges[1::2], strict=True)
    return [gap for low, high in pairs if (gap := overlap(range(low, high), span))]


def words(start: int, size: int) -> range:
    """The whole words that hold these bytes."""
    return range(start & ~3, start + size + 3 & ~3)


def extent(span: range) -> dict[str, int]:
    """As the engines take it."""
    return {"start": span.start, "size": len(span)}
