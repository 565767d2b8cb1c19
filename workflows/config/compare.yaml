format_version: 1
seed: 0
models: [value, transition, elmo]
coefficients: null

# Another engine than lockstep makes at most `reference_traces` for each assessment. Where those do
# not suffice lockstep makes the traces, and the other engine must reproduce that many of them.
engine: lockstep
reference_traces: 256

# Each build is compared with the first. It is a target, or a table of `target` and `options` of
# its own. These are gated on the whole call.
targets:
  plain: { target: "mlkem768/plain:decrypt", check: { window: null } }
  shuffled: { target: "mlkem768/shuffled:decrypt", check: { window: null } }
  masked-bitwise: { target: "mlkem768/masked-bitwise:decrypt", check: { window: null } }
  masked: { target: "mlkem768/masked:decrypt", check: { window: null } }
  masked-shuffled: { target: "mlkem768/masked-shuffled:decrypt", check: { window: null } }
window: poly_tomsg
# Each target is built by each of these, such as [clang, gcc -Os]. With none, by Clang at O3.
compilers: []

# Options of the commands, for every build: `compiler`, `opt`, `core`, `window`, `inputs` and `seed`
# for all of them, and a table each for `tvla`, `check`, `attack` and any attack by its name.
options:
  check: { traces: 1024 }
  key: { profiling: 1024, traces: 4096 }

# Whether to run `leaklab check` on each build.
gate: true

# One long assessment of each build under each model. It has the input classes of the gate. For
# ML-KEM a message of this weight is tried first, unless it is null.
assessment:
  message_weight: 0
  traces: 5000
  traces_if_masked: 5000
  most_elmo_traces: 2000
  masks_off_traces: 500
  controls: true
  # Into how many jobs each assessment is split, as for a cluster.
  shards: 1

# The sweep and the attacks use `transition` if it is listed, and else the first model. Builds are
# ranked at the middle one of these.
noises: [1]

# Short assessments at each noise level. Beside `keys` drawn from the seed, ML-KEM gets one key
# for each message weight, with a valid ciphertext of such a message.
sweep:
  traces: 1000
  keys: 1
  message_weights: [0, 128]

# Each attack runs on the builds that it suits. On ML-KEM, `key` and `ntt` recover the key, and
# `template` and `neural` a message from one trace. On other targets those two, `cpa` and `sasca`
# recover the key.
attacks:
  names: [key, template, neural]
  # The rest is for `cpa`, `template`, `neural` and `sasca`.
  # FILE.py:NAME and the buffer that it reads, for a target that is not AES or ML-KEM.
  labels: null
  secret: null
  profiling: 1024
  keys: 2
  # For each attacked key.
  traces: 32

presets:
  quick:
    reference_traces: 64
    options:
      check: { traces: 512, fixed_values: 1 }
      key: { profiling: 512, traces: 1024 }
    assessment:
      traces: 500
      traces_if_masked: 1000
      most_elmo_traces: 250
      masks_off_traces: 250
      controls: false
    sweep: { traces: 250, keys: 1, message_weights: [0] }
    attacks: { names: [key, template], profiling: 256, keys: 2, traces: 16 }
  # ELMO's samples are many times as large as counts of bits.
  elmo:
    noises: [25]
  renode|qemu:
    reference_traces: 128
  quick renode|qemu:
    reference_traces: 32
