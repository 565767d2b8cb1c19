format_version: 1
seed: 0

# Random-versus-random assessments, each run with its own seed. A target that starts with a colon
# is one of calibration/gadgets.toml. `tails` names the instructions whose p-values are counted.
nulls:
  two-valued:
    { target: ":two-valued", model: value, order: 3, traces: 2000, runs: 60, tails: [even_bit, rare_bit] }
  rejection:
    { target: ":rejection", model: value, order: 3, traces: 2000, runs: 60, tails: [rejected_bit] }
  masked-aes:
    { target: "aes128/masked:encrypt", model: transition, order: 3, traces: 1000, runs: 20, tails: [] }
  million-samples:
    { target: "mlkem1024/plain:decaps", model: transition, order: 1, traces: 256, runs: 5, tails: [] }

# Sound gadgets, put through the gate with these options of `leaklab.check`.
sound:
  distributions: { target: ":skewed", runs: 20, options: { model: pipeline, traces: 2000 } }
  pairs: { target: ":three-shares", runs: 20, options: { model: value, traces: 2000 } }
  triples: { target: ":four-shares", runs: 5, options: { model: value } }
  probing: { target: ":skewed", runs: 15, options: { model: value, traces: 2000, probing: true } }
  probing-pairs: { target: ":three-shares", runs: 15, options: { model: value, traces: 2000, probing: true } }
  rare: { target: ":rare", runs: 20, options: { model: value, traces: 2000 } }

# Each fault of calibration/subjects/NAME.toml goes under each guard into `copies` of the builds.
# `faults` may name some of them.
mutation:
  builds:
    - m0 clang O2
    - m0+ gcc Os
    - m3 clang O3
    - m3 gcc O2
    - m4 clang Os
    - m4 gcc O2
    - m23 gcc O1
    - m33 clang O2
  guards: [always, public bit, public word, one call in 256]
  subjects:
    gates: { copies: 2 }
    adder: { copies: 1 }
    sbox: { copies: 1 }
    product: { copies: 1 }
    modular: { copies: 3 }
    power: { copies: 3 }
    reject: { copies: 3 }
    encode: { copies: 3 }
    columns: { copies: 3 }

# One planted leak. Its sizes are multiples of the smallest effect that the run claims to detect.
detection:
  traces: 2000
  runs: 100
  multiples: [0.4, 0.6, 0.7, 0.8, 0.9, 1.0, 1.2, 1.5]

presets:
  quick:
    nulls:
      two-valued:
        { target: ":two-valued", model: value, order: 3, traces: 2000, runs: 2, tails: [even_bit, rare_bit] }
      rejection:
        { target: ":rejection", model: value, order: 3, traces: 500, runs: 2, tails: [rejected_bit] }
      masked-aes: null
      million-samples: null
    sound:
      { distributions: null, pairs: null, triples: null, probing: null, rare: null,
        probing-pairs: { target: ":three-shares", runs: 1, options: { model: value, traces: 2000, probing: true } } }
    mutation:
      builds: [m4 clang O2]
      guards: [public word]
      subjects:
        { adder: null, sbox: null, product: null, modular: null, power: null, encode: null, columns: null,
          gates: { copies: 1, faults: [no-mask] }, reject: { copies: 1, faults: [first-difference] } }
    detection: { traces: 500, runs: 5, multiples: [0.4, 1.5] }
