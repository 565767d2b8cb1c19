"""The field's standard interfaces: NIST's and SUPERCOP's KEMs, signatures and AEAD."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from leaklab._inputs.sharing import Bytes
from leaklab._starter.draft import Invocation
from leaklab._starter.parameters import BYTES, invoke
from leaklab._starter.trials import Trials
from leaklab._target.firmware import Firmware, Symbol
from leaklab._target.signatures import (
    Member,
    Signature,
    Type,
    is_hard_float,
    pointer_to,
    read_signatures,
)
from leaklab.schemes.keys import find_key_format

#: How many valid values of each input are made.
_VALUES = 32
#: Signing retries until a candidate passes, and other schemes are simply long.
_MOST_INSTRUCTIONS = 500_000_000
_SUFFIX = re.compile(
    r"(.*?)(?:(?<=_)|^)(dec|decaps|enc|encaps|keypair|signature|sign|encrypt|decrypt)(_ctx|_derand)?"
)
_SYNONYMS = {"decaps": "dec", "encaps": "enc"}
#: In order of interest, each with the parameters of its forms.
_PARAMETERS = {
    "dec": ["ss ct sk"],
    "signature": ["sig siglen m mlen sk", "sig siglen m mlen ctx ctxlen sk"],
    "sign": ["sm smlen m mlen sk", "sm smlen m mlen ctx ctxlen sk"],
    "encrypt": ["c clen m mlen ad adlen nsec npub k"],
    "decrypt": ["m mlen nsec c clen ad adlen npub k"],
    "enc": ["ct ss pk", "ct ss pk coins"],
    "keypair": ["pk sk", "pk sk coins"],
}
_ROLES = {"sk": "secret", "k": "secret", "coins": "secret", "nsec": "null"}


@dataclass(frozen=True)
class Function:
    symbol: Symbol
    family: str
    """The part of its name that it shares with the other functions of its scheme."""
    operation: str
    signature: Signature

    @property
    def interest(self) -> int:
        return [*_PARAMETERS].index(self.operation)


def find_functions(firmware: Firmware) -> list[Function]:
    """The image's functions that follow these interfaces, the likeliest to be tested first."""
    parts = {f: found for f in firmware.functions if (found := _SUFFIX.fullmatch(f.name))}
    with_keys = {found[1] for found in parts.values() if found[2] == "keypair"}
    candidates = {}
    for symbol, found in parts.items():
        family, operation = found[1], _SYNONYMS.get(found[2], found[2])
        family += "sign_" * (operation == "sign" and family.endswith("crypto_"))
        is_aead = operation in ("encrypt", "decrypt")
        is_standard = re.search("aead_$" if is_aead else "crypto_(kem|sign)_$", family)
        # A KEM's inner encryption has the same names, and other parameters.
        is_inner = re.search("indcpa|pke_", family)
        if is_standard or (family in with_keys and not is_aead and not is_inner):
            candidates[symbol] = family, operation, bool(found[3])
    described, functions = read_signatures(firmware, candidates), []
    for symbol, (family, operation, is_extended) in candidates.items():
        forms = [_standard(operation, form) for form in _PARAMETERS[operation]]
        own = described.get(symbol.code_address, forms[-is_extended])
        for form in (form for form in forms if _shape(form) == _shape(own)):
            named = zip(form.parameters, own.parameters, strict=True)
            parameters = tuple(actual._replace(name=standard.name) for standard, actual in named)
            functions.append(
                Function(symbol, family, operation, replace(own, parameters=parameters))
            )
    return sorted(functions, key=lambda each: (each.interest, len(each.signature.parameters)))


def _standard(operation: str, form: str) -> Signature:
    """SUPERCOP counts bytes in 64 bits, and NIST's detached signatures in `size_t`."""
    length = Type("unsigned") if operation == "signature" else Type("unsigned", 8, 8)
    kinds = [length if name.endswith("len") else BYTES for name in form.split()]
    kinds[1] = pointer_to(length) if kinds[1] == length else kinds[1]
    return Signature(tuple(map(Member, form.split(), [0] * len(kinds), kinds)), Type("signed"))


def _shape(signature: Signature) -> list[bool]:
    return [parameter.type.kind == "pointer" for parameter in signature.parameters]


class Interface:
    """Makes the call of a standard function, with inputs that the firmware itself has made."""

    def __init__(self, trials: Trials, functions: list[Function], chosen: Function) -> None:
        self._trials, self._chosen = trials, chosen
        self._family = {f.operation: f for f in reversed(functions) if f.family == chosen.family}
        self.invocation = self._invoke(chosen)
        #: Valid values, by buffer. Those of one row belong together.
        self._values: dict[str, Bytes] = {}

    def complete(self) -> dict[str, Bytes]:
        """Fill in the invocation, and return the valid values of its inputs."""
        operation, made = self._chosen.operation, self.invocation
        makers = {"dec": ["keypair", "enc"], "decrypt": ["encrypt"], "keypair": [], "encrypt": []}
        for maker in makers.get(operation, ["keypair"]):
            if maker not in self._family:
                made.notes.append(
                    f"The image has no {maker} function, so the inputs are not valid ones."
                )
                break
            self._make_values(self._family[maker])
        given = self._measure(made)
        made.remarks = dict.fromkeys(made.unsized, "the size is a guess")
        # A tag is right for one key alone, so under the others decryption must fail.
        made.keys["returns"] = [0, -1] if operation == "decrypt" else 0
        takes_key = operation in ("dec", "sign", "signature")
        if takes_key and (key := find_key_format(made.buffers["sk"]["size"], operation == "dec")):
            ranges = [{"start": p.start, "size": len(p), "role": "public"} for p in key.public]
            made.buffers["sk"]["ranges"] = ranges
            made.remarks["sk"] = f"{key.name}, by its size"
            made.keys |= {"scheme": key.scheme} if key.scheme else {}
        return given

    def _invoke(self, function: Function) -> Invocation:
        names = [parameter.name for parameter in function.signature.parameters]
        # In all these interfaces the outputs come first.
        outputs = names[: 1 if function.operation == "dec" else 2]
        roles = {
            name: "output" if name in outputs else _ROLES.get(name, "public")
            for name, _, kind in function.signature.parameters
            if kind.pointee
        }
        firmware = self._trials.firmware
        entry = firmware.spelling(function.symbol)
        made = invoke(entry, function.signature, is_hard_float(firmware), roles)
        made.keys["max_instructions"] = _MOST_INSTRUCTIONS
        return made

    def _measure(self, made: Invocation) -> dict[str, Bytes]:
        """Settle its sizes, and return the values that there are for its inputs."""
        inputs = (name for name, buffer in made.buffers.items() if buffer["role"] != "output")
        given = {name: self._values[name] for name in inputs if name in self._values}
        for name, rows in given.items():
            made.buffers[name]["size"] = rows.shape[1]
            made.unsized.pop(name, None)
        self._trials.measure(made, given)
        return given

    def _make_values(self, function: Function) -> None:
        made = self._invoke(function)
        given = self._measure(made)
        self._values |= self._trials.execute(made, given, _VALUES)
