"""What is measured."""

from __future__ import annotations

from pathlib import Path

from measuring import Workload

DECAPS = "mlkem768/plain:decaps"
MASKED = "mlkem768/masked:decaps"
DECRYPT = "mlkem768/plain:decrypt"
STREAM = "2prg/plain:encrypt"
_HERE = Path(__file__).parent

#: Each is run by the first release too, unless it is of `check`, whose tests that release lacks.
RATES = {
    "decapsulation": Workload(DECAPS, 40_000),
    "shuffled decapsulation": Workload("mlkem768/shuffled:decaps", 20_000),
    "masked decapsulation": Workload(MASKED, 10_000),
    "BN254 pairing": Workload("bn254/plain:pairing", 10_000),
    "table-based AES": Workload("aes128/plain:encrypt", 1_000_000),
    "Keccak": Workload(str(_HERE / "keccak" / "permute.toml"), 500_000),
    "a user's code": Workload(str(_HERE / "user" / "decode.toml"), 500_000),
    "decryption": Workload(DECRYPT, 40_000),
    "decryption by component": Workload(DECRYPT, 40_000, {"separate": True}),
    "decryption with noise": Workload(DECRYPT, 10_000, {"noise": 1}),
    "decryption at order 3": Workload(DECRYPT, 20_000, {"order": 3}),
    "decryption under ELMO": Workload(DECRYPT, 10_000, {"model": "elmo"}),
    "bivariate test": Workload(
        "mlkem-gadgets/masked:encode", 10_000, {"order": 2, "bivariate": True}
    ),
    "bivariate test of all near pairs": Workload(
        "mlkem-gadgets/masked:encode", 2000, {"order": 2, "bivariate": True, "distance": 1000}
    ),
    "square-and-multiply": Workload("bn254/square-and-multiply:random-scalar", 2000),
    "the gate on masked decryption": Workload("mlkem768/masked:decrypt", 4096, verb="check"),
}
ENGINES = {
    "decryption on Unicorn": Workload(DECRYPT, 400, {"engine": "unicorn"}),
    "decryption on Renode": Workload(DECRYPT, 60, {"engine": "renode", "every": 20}),
    "decryption on QEMU": Workload(DECRYPT, 30, {"engine": "qemu", "every": 10}),
}
SCALING = {
    "decapsulation, one batch": Workload(DECAPS, 256),
    "decapsulation": Workload(DECAPS, 200_000),
    "decapsulation, two threads": Workload(DECAPS, 200_000, {"threads": 2}),
    "2PRG on 1,600 bytes": Workload(STREAM, 2000, {"plaintext_bytes": 1600}),
    "2PRG on 16,000 bytes": Workload(STREAM, 2000, {"plaintext_bytes": 16_000}),
    "BEG-KEM+ decapsulation in 1 GiB, two threads": Workload(
        "begkem/plus:decaps", 2000, {"threads": 2, "memory": 1024}
    ),
}
