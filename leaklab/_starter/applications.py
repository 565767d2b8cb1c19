"""Whole applications that `init` knows how to talk to."""

from __future__ import annotations

from collections.abc import Iterator

from leaklab._starter.draft import Invocation
from leaklab._target.firmware import Firmware
from leaklab._target.startup import find_reset

_SIMPLE_SERIAL = ("main", "simpleserial_get", "getch", "putch", "aes_indep_key")


def simple_serial(firmware: Firmware) -> Iterator[Invocation]:
    """ChipWhisperer's simpleserial-aes: with protocol 1.1, which acknowledges, and with 1.0."""
    if not all(map(firmware.named, _SIMPLE_SERIAL)) or not find_reset(firmware):
        return
    has_trigger = firmware.named("trigger_high") and firmware.named("trigger_low")
    for done in ("z00\n", ""):
        serial = {
            "receive": "getch",
            "input": "k{key:hex}\np{plaintext:hex}\n",
            "send": "putch",
            "output": f"{done}r{{ciphertext:hex}}\n{done}",
        }
        window = {"window": "trigger_high..trigger_low"} if has_trigger else {}
        roles = {"key": "secret", "plaintext": "public", "ciphertext": "output"}
        yield Invocation(
            {"boot": "simpleserial_get", **window, "serial": serial},
            {name: {"size": 16, "role": role} for name, role in roles.items()},
            notes=["It boots once. Each trace sends a key and a plaintext by SimpleSerial 1."],
        )
