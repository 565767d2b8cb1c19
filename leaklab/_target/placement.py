"""Where each byte of each buffer lies: alone or in a structure, its shares apart or interleaved."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

from leaklab._support.files import suggest
from leaklab._target.firmware import Firmware
from leaklab._target.manifest import Buffer, Manifest
from leaklab._target.sections import Struct
from leaklab.errors import LeaklabError

_MOST_PIECES = 1 << 17


@dataclass(frozen=True)
class Block:
    """A buffer or a structure: one stretch of memory, whose address an argument can be."""

    size: int
    symbol: str | int | None
    pieces: dict[str, list[range]]
    """For each buffer in it the offsets of its bytes, share after share."""


def blocks_of(manifest: Manifest) -> dict[str, Block]:
    buffers, structs = manifest.buffers, manifest.structs
    fields = [name for struct in structs.values() for name in struct.fields if type(name) is str]
    for name in fields:
        if name not in buffers:
            hint = suggest(name, buffers)
            raise LeaklabError(f"a struct has the field {name!r}, which is not a buffer{hint}")
        if fields.count(name) > 1 or buffers[name].symbol is not None:
            raise LeaklabError(f"the buffer {name!r} is given two places; a field has only one")
    if clashes := structs.keys() & buffers.keys():
        raise LeaklabError(f"{min(clashes)!r} is both a struct and a buffer; rename one")
    alone = {n: Struct(fields=[n], symbol=b.symbol) for n, b in buffers.items() if n not in fields}
    return {name: _block(struct, buffers) for name, struct in (alone | structs).items()}


def _block(struct: Struct, buffers: Mapping[str, Buffer]) -> Block:
    def bytes_in_element(field: int | str) -> int:
        if isinstance(field, int):
            return field
        return buffers[field].size // struct.count * buffers[field].shares

    starts = [0, *itertools.accumulate(map(bytes_in_element, struct.fields))]
    pieces = {
        name: _pieces(name, buffers[name], start, starts[-1], struct.count)
        for name, start in zip(struct.fields, starts, strict=False)
        if isinstance(name, str)
    }
    return Block(starts[-1] * struct.count, struct.symbol, pieces)


def _pieces(name: str, buffer: Buffer, start: int, stride: int, count: int) -> list[range]:
    part = buffer.size // count
    if buffer.size % (count * (buffer.interleave or buffer.element_width)):
        raise LeaklabError(
            f"the {buffer.size} bytes of {name!r} do not divide into {count} equal parts, each a "
            "whole number of its elements and of `interleave`"
        )
    if not part:
        return []
    step = buffer.interleave or part
    if count == 1 and step == part:
        return [range(start, start + part * buffer.shares)]
    if buffer.size // step * buffer.shares > _MOST_PIECES:
        raise LeaklabError(f"{name!r} is laid out in more than {_MOST_PIECES:,} pieces")
    firsts = (
        start + element * stride + offset * buffer.shares + share * step
        for share in range(buffer.shares)
        for element in range(count)
        for offset in range(0, part, step)
    )
    return [range(first, first + step) for first in firsts]


def pinned_spans(blocks: Mapping[str, Block], firmware: Firmware) -> dict[str, range]:
    """The blocks that are globals, or that the manifest gives an address."""
    spans = {}
    for name, block in blocks.items():
        if block.symbol is not None:
            symbol = firmware.symbol(block.symbol, f"buffers.{name}.symbol")
            if 0 < symbol.size < block.size:
                raise LeaklabError(
                    f"the buffer {name!r} takes {block.size} bytes, but {symbol.shown} has "
                    f"{symbol.size}"
                )
            spans[name] = range(symbol.value, symbol.value + block.size)
    for low, high in itertools.pairwise(sorted(spans, key=lambda name: spans[name].start)):
        if spans[low].stop > spans[high].start:
            raise LeaklabError(f"the buffers {low!r} and {high!r} overlap; use `ranges` in one")
    return spans


def stacked_below(top: int, blocks: Mapping[str, Block]) -> dict[str, int]:
    """Addresses for the blocks that have no place of their own, the last ending at `top`."""
    starts = {}
    for name, block in reversed(list(blocks.items())):
        if block.symbol is None:
            top = starts[name] = top - max(block.size, 1) & ~7
    return starts
