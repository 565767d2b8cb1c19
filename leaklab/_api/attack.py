"""The `attack` verb: checks what was asked, and hands it to the attack of that name."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack, cast

from leaklab._attacks.record import AttackRecord
from leaklab._attacks.recovery import GENERAL, recover
from leaklab._attacks.request import (
    MOST_ORDER,
    Allowed,
    Intermediate,
    Offer,
    Request,
    Settings,
    usual,
)
from leaklab._experiments.recording import record
from leaklab._inputs.population import Values
from leaklab._simulation.bench import secret_buffers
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
    from matplotlib.axes import Axes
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

    def plot(self, ax: Axes | None = None) -> Figure:
        """The columns of `to_frame` with their confidence bands, or the last alone on `ax`."""
        from leaklab._report.progress import progress_figure

        return progress_figure(self.to_frame(), self.summary, ax)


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
    if name in GENERAL.keys() - offers.keys() or settings.get("labels"):
        sizes = {**_sizes_of_profile(settings), **sizes}
    known = scheme.intermediates(sizes) if scheme else []
    if aims := _users(request, sizes, known) or known:
        run = functools.partial(_run_general, aims=aims)
        offers |= {n: Offer(run, taken | of_source) for n, taken in GENERAL.items()}
    if name in GENERAL.keys() - offers.keys():
        raise LeaklabError(
            f"nothing says what to attack in {', '.join(sizes) or 'bare samples'}; give --labels "
            "FILE.py:NAME, or name a cipher's plaintext with --field"
        )
    if name not in offers:
        names = offers or GENERAL
        raise LeaklabError(
            f"there is no attack {name!r} on this target; choose from {', '.join(names)}"
            + suggest(name, names)
        )
    offer = offers[name]
    return Attack(**vars(offer.run(replace(request, settings=offer.checked(name, settings)))))


def _sizes_of_profile(settings: Settings) -> dict[str, int]:
    """The secret's size may be known only there."""
    if (profile := settings.get("profile")) is None:
        return {}
    with open_traces(profile, fields=settings.get("fields")) as file:
        secret = settings.get("secret") or "key"
        return {name: size for name, size in file.sizes.items() if name == secret}


def _users(
    request: Request, sizes: Mapping[str, int], known: list[Intermediate]
) -> list[Intermediate]:
    """The user's labels, if any. What the scheme knows may still confirm their key."""
    settings, source = request.settings, request.source
    if not (labels := settings.get("labels")):
        if "secret" in settings:
            raise LeaklabError("--secret names the buffer that --labels reads; give that too")
        return []
    is_target = isinstance(source, Setup)
    if isinstance(source, Setup):
        secrets = secret_buffers(source)
    else:
        secrets = ["key"] if "key" in sizes else source.provenance.get("secrets", ["key"])
    secret = settings.get("secret") or (secrets[0] if len(secrets) == 1 else "")
    if not secret or (is_target and secret not in sizes):
        raise LeaklabError(f"--secret must name the attacked buffer, one of {', '.join(sizes)}")
    function, size = load_function(labels, "labels"), sizes.get(secret, _USUAL_KEY_BYTES)
    alike = [each for each in known if (each.secret, each.size) == (secret, size)]
    if same := [each for each in alike if each.derived and each.labels is function]:
        return same

    def confirm(key: bytes, buffers: Values) -> bool | None:
        # The buffers may only look like the scheme's, so a mismatch shows nothing.
        return any(each.confirm(key, buffers) for each in alike) or None

    may_be = tuple({each.derived for each in alike if each.derived})
    return [Intermediate(function, secret, size, confirm, may_be=may_be)]


def _run_general(request: Request, aims: list[Intermediate]) -> AttackRecord:
    """The sharing supplies the order, and a manifest the window that holds the values."""
    first, source = aims[0], request.source
    if isinstance(source, Setup):
        target = source.target
        shares = target.manifest.buffers[first.secret].shares if source.masks else 1
        if not source.window and first.operation in operations_of(target.path):
            window = target.with_operation(first.operation).manifest.window
            request, aims = replace(request, source=replace(source, window=window)), [first]
    else:
        is_masked = source.provenance.get("masks") == "on"
        shares = source.provenance.get("sharing", {}).get(first.secret, 1) if is_masked else 1
    order: Settings = {"order": min(shares, MOST_ORDER)}
    request = replace(request, settings=order | request.settings)
    found = recover(request, first)
    # A kept model is of one aim.
    others = [] if request.settings.keys() & {"save", "load"} else aims[1:]
    if found.key or found.metrics["key_success"]:
        return found
    tried = (recover(request, aim) for aim in others)
    return next((each for each in tried if each.key or each.metrics["key_success"]), found)
