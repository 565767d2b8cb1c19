"""The `attack` verb: checks what was asked, and hands it to the attack of that name."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack, cast

from leaklab._attacks.bytewise import GENERAL, recover_bytes
from leaklab._attacks.record import AttackRecord
from leaklab._attacks.request import Allowed, Intermediate, Offer, Request, Settings, usual
from leaklab._experiments.recording import record
from leaklab._simulation.bench import population_of
from leaklab._simulation.setup import Options, Setup
from leaklab._support.arguments import public_verb
from leaklab._support.files import suggest
from leaklab._support.plugins import load_function
from leaklab._target.catalogue import operations_of
from leaklab._target.target import TargetLike
from leaklab._tracefiles.reader import (
    Stored,
    is_stored,
    open_traces,
    refuse_emulation,
)
from leaklab.errors import LeaklabError
from leaklab.schemes._registry import Scheme, find_scheme, scheme_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_OF_STORED = usual("splits", "profile", "fields")
#: A file that does not hold the secret is taken to have one of this size.
_USUAL_KEY_BYTES = 16


@dataclass(frozen=True)
class Attack(AttackRecord):
    def to_frame(self) -> pd.DataFrame:
        """How the attack progressed: one row for each number of traces."""
        import pandas as pd

        return pd.DataFrame(self.curve)

    def plot(self) -> Figure:
        """The columns of `to_frame`, with their confidence bands."""
        from leaklab._report.progress import progress_figure

        return progress_figure(self.to_frame(), self.summary)


class AttackOptions(Options, Settings, total=False):
    pass


@public_verb
def attack(
    name: str,
    target: TargetLike | Stored,
    *,
    out: str | os.PathLike[str] | None = None,
    **options: Unpack[AttackOptions],
) -> Attack:
    """Run the attack `name` on a target, a trace file or arrays.

    `inputs` sets buffers of the attacked device, such as its key. `out` is a folder for an
    experiment that `replay` can run again.
    """
    if out:
        heading = {"verb": "attack", "attack": name.lower()}
        return record(out, heading, functools.partial(attack, name), target, options)
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    settings = cast(
        Settings, {key: given.pop(key) for key in given.keys() & Settings.__optional_keys__}
    )
    emulation, name = cast(Options, given), name.lower()
    progress = emulation.get("progress") or (lambda done, planned: None)
    if is_stored(target):
        refuse_emulation(emulation)
        window = emulation.get("window")
        with open_traces(target, fields=settings.get("fields"), window=window) as file:
            request = Request(name, settings, emulation.get("seed", 0), file, progress, window)
            return _run(request, file.sizes, find_scheme(file.sizes), _OF_STORED)
    setup = Setup.of(cast(TargetLike, target), emulation)
    request, manifest = Request(name, settings, setup.seed, setup, progress), setup.target.manifest
    return _run(request, manifest.sizes, scheme_of(manifest), usual("keys"))


def _run(
    request: Request, sizes: Mapping[str, int], scheme: Scheme | None, of_source: Allowed
) -> Attack:
    name, settings = request.name, request.settings
    offers = dict(scheme.attacks(sizes)) if scheme else {}
    intermediate = _users(request, sizes) or (scheme.intermediate if scheme else None)
    if intermediate:
        run = functools.partial(_run_general, intermediate=intermediate)
        offers |= {n: Offer(run, taken | of_source) for n, taken in GENERAL.items()}
    if name in GENERAL.keys() - offers.keys():
        raise LeaklabError(
            f"nothing says what to attack in {', '.join(sizes) or 'bare samples'}; give --labels "
            "FILE.py:NAME, or name a cipher's plaintext with --field"
        )
    if name not in offers:
        known = offers or GENERAL
        raise LeaklabError(
            f"there is no attack {name!r} on this target; choose from {', '.join(known)}"
            + suggest(name, known)
        )
    offer = offers[name]
    return Attack(**vars(offer.run(replace(request, settings=offer.checked(name, settings)))))


def _users(request: Request, sizes: Mapping[str, int]) -> Intermediate | None:
    settings, source = request.settings, request.source
    if not (labels := settings.get("labels")):
        if "secret" in settings:
            raise LeaklabError("--secret names the buffer that --labels reads; give that too")
        return None
    secrets = ["key"]
    if isinstance(source, Setup):
        secrets = [n for n, bits in population_of(source).secret_bits.items() if bits.any()]
    secret = settings.get("secret") or (secrets[0] if len(secrets) == 1 else "")
    if not secret or (isinstance(source, Setup) and secret not in sizes):
        raise LeaklabError(f"--secret must name the attacked buffer, one of {', '.join(sizes)}")
    function = load_function(labels, "labels")
    if secret not in sizes and (profile := settings.get("profile")) is not None:
        with open_traces(profile, fields=settings.get("fields")) as file:
            sizes = file.sizes
    return Intermediate(function, secret, sizes.get(secret, _USUAL_KEY_BYTES))


def _run_general(request: Request, intermediate: Intermediate) -> AttackRecord:
    """A target's manifest supplies the order, and the window that holds the values."""
    if isinstance(setup := request.source, Setup):
        target = setup.target
        shares = target.manifest.buffers[intermediate.secret].shares
        order: Settings = {"order": min(shares, 2) if setup.masks else 1}
        if not setup.window and intermediate.operation in operations_of(target.path):
            window = target.with_operation(intermediate.operation).manifest.window
            setup = replace(setup, window=window)
        request = replace(request, settings=order | request.settings, source=setup)
    return recover_bytes(request, intermediate)
