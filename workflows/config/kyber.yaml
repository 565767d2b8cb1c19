# Garai's shuffled and masked Kyber768, and the tests that the thesis could not run.
format_version: 1
seed: 0
# Into how many jobs each t-test is split, as for a cluster.
shards: 1
models: [transition, elmo]
coefficients: null
# Noise of the thesis's figures and the NTT, as a multiple of the median sample's own spread.
noise_ratio: 1
# The peak is noted after every so many traces.
every: 200
# Fixed keys for the question whether the biased shuffle explains the first bit's peak.
keys: 4
# How far apart the two samples of a second-order pair may be.
distance: 200
traces:
  thesis: 10000
  ntt: 10000
  whole: 1024
  second_order: 10000
  other_models: 5000
# Those whose whole decapsulation is tested.
variants:
  - plain
  - shuffled
  - shuffled-biased
  - shuffled-ntt-fine
  - shuffled-ntt-coarse-full
  - shuffled-ntt-coarse-in-group
  - masked
  - masked-portable
  - masked-shuffled
# Those that also get the second order, `pipeline` and ELMO.
masked: [masked, masked-shuffled]
# Further input classes for `masked`.
classes: [nearly-valid, message]
presets:
  quick:
    keys: 2
    traces: { thesis: 1000, ntt: 1000, whole: 512, second_order: 2000, other_models: 512 }
    variants: [plain, shuffled, masked]
    masked: [masked]
    classes: [message]
