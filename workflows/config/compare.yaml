format_version: 1
engine: lockstep
seed: 0
models: [value, transition, elmo]
coefficients: null

# Each build is compared with the first.
targets:
  plain: mlkem768/plain:decrypt
  shuffled: mlkem768/shuffled:decrypt
  masked: mlkem768/masked:decrypt
window: poly_tomsg
# Each target is built by each of these, such as [clang, gcc -Os]. With none, by Clang at O3.
compilers: []

# One long assessment of each build under each model, with no noise added. It has the input classes
# of the gate. For ML-KEM a message of this weight is tried first, unless it is null.
assessment:
  message_weight: 0
  traces: 5000
  traces_if_masked: 100000
  most_elmo_traces: 2000
  masks_off_traces: 1000
  controls: true
  # Into how many jobs each assessment is split, as for a cluster.
  shards: 1

# The sweep and the attacks use `transition` if it is listed, and else the first model.
noises: [0, 1, 4]

# Short assessments at each noise level. Beside `keys` drawn from the seed, ML-KEM gets one key
# for each message weight, with a valid ciphertext of such a message.
sweep:
  traces: 1000
  keys: 2
  message_weights: [0, 64, 128]

# On ML-KEM these recover a message from one trace. On other targets they, and `cpa`, recover the
# key. `traces` is for each of `keys` attacked keys.
attacks:
  names: [template, neural]
  # FILE.py:NAME and the buffer that it reads, for a target that is not AES or ML-KEM.
  labels: null
  secret: null
  profiling: 1024
  keys: 4
  traces: 32

presets:
  quick:
    assessment:
      traces: 500
      traces_if_masked: 1000
      most_elmo_traces: 250
      masks_off_traces: 250
      controls: false
    noises: [1]
    sweep: { traces: 250, keys: 1, message_weights: [0] }
    attacks: { profiling: 256, keys: 2, traces: 16 }
  # ELMO's samples are many times as large as counts of bits.
  elmo:
    noises: [0, 25, 100]
  quick elmo:
    noises: [25]
  unicorn:
    assessment: { traces: 1000, traces_if_masked: 1000, masks_off_traces: 250, controls: false }
    sweep: { traces: 250, keys: 1, message_weights: [0, 128] }
    attacks: { profiling: 256, keys: 2, traces: 16 }
  quick unicorn:
    assessment: { traces: 160, traces_if_masked: 160, masks_off_traces: 64 }
    sweep: { traces: 64, keys: 1, message_weights: [] }
    attacks: { profiling: 64, keys: 2, traces: 4 }
  renode|qemu:
    models: [transition]
    assessment: { traces: 200, traces_if_masked: 200, masks_off_traces: 64, controls: false }
    sweep: { keys: 0, message_weights: [] }
    attacks: { names: [] }
  quick renode|qemu:
    assessment: { traces: 56, traces_if_masked: 8, masks_off_traces: 4 }
