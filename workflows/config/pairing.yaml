# The costs of the two pairing papers, and the attacks that they argue against.
format_version: 1
seed: 0
# Into how many jobs each t-test is split, as for a cluster.
shards: 1
models: [transition]
coefficients: null
# Of the attacks that are tried against noise. The others have `noise`.
noises: [1, 2, 4, 8, 16, 32]
noise: 2
keys: 4
curves: [254, 766]
traces:
  timing: 1000
  cpa: 512
  tag: 2048
  tvla: 256
refreshes: [begkem/naive, begkem/original, begkem/plus]
# By operation of bn254: the builds whose times and single traces are examined.
parts:
  random-sampler: [plain, blinded, leaky, leaky-blinded]
  try-and-increment: [plain, blinded, leaky, leaky-blinded]
  random-scalar: [plain, blinded, leaky, leaky-blinded]
  fouque-tibouchi: [plain, blinded, leaky, leaky-blinded]
  legendre: [plain, jacobi, jacobi-blinded]
  invert: [plain, euclid, euclid-blinded, conditional-subtraction, long-multiply, long-multiply-blinded]
cpa: [begkem/unshared, begkem/original, begkem/plus, bnmac/basic, bnmac/resilient]
# The schemes whose halves are assessed, and whose leakage is put into their paper's bound.
refreshed: [begkem/plus, bnmac/resilient]
presets:
  quick:
    noises: [2]
    keys: 1
    curves: [254]
    traces: { timing: 256, cpa: 128, tag: 128, tvla: 256 }
    refreshes: [begkem/naive]
    parts:
      random-sampler: [leaky]
      try-and-increment: []
      random-scalar: []
      fouque-tibouchi: []
      legendre: []
      invert: [euclid, euclid-blinded]
    cpa: [begkem/unshared]
    refreshed: [begkem/plus]
