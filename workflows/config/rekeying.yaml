# The evaluation that Schilling et al. left undone, and their figures of speed.
format_version: 1
seed: 0
# Into how many jobs each t-test is split, as for a cluster.
shards: 1
models: [transition]
coefficients: null
# Of the single-trace attacks. The other attacks have `noise`.
noises: [0.5, 2, 8]
noise: 2
# How many devices each attack is tried on, and how many traces it learns from.
keys: 8
profiling: 10000
traces:
  streams: 1024
  storage: 256
  averaged: 256
  first_order: 100000
  second_order: 4000
  recovery: 8192
variants:
  - plain
  - shuffled-start
  - shuffled
  - masked
  - masked-shuffled
  - masked-2
  - masked-2-shuffled
  - masked-3
  - masked-3-shuffled
presets:
  quick:
    noises: [2]
    keys: 2
    profiling: 2000
    traces: { streams: 128, storage: 128, averaged: 8, first_order: 2000, second_order: 500, recovery: 256 }
    variants: [plain]
