# Findings and cycles before and after `leaklab harden`.
format_version: 1
seed: 0
# Each repair starts from the one under the model before.
models: [strict, elmo]
coefficients: null
targets:
  decaps: mlkem768/masked-bare:decaps
  aes: aes128/masked-bare:encrypt
  rekey: rekey/masked-bare:multiply
  decode: mlkem-gadgets/masked-bare:decode
  encode: mlkem-gadgets/masked-bare:encode
  noise: mlkem-gadgets/masked-bare:noise
  compare: mlkem-gadgets/masked-bare:compare
# Each is a core and a compiler.
builds: [m0-clang, m0-gcc, m3-clang, m3-gcc, m4-clang, m4-gcc, m33-clang, m33-gcc]
# By name: the only builds and models, of those above, that a target gets; failing those, the first.
only:
  decaps: { builds: [m4-clang], models: [strict] }
# Of the search. Each repair ends with the whole gate, at four times as many.
traces: 1024
# The last repair is then tested under the first model, with one fixed secret.
long_traces: 100000
presets:
  quick:
    models: [pipeline]
    targets: { rekey: "rekey/masked-bare:multiply" }
    builds: [m4-clang]
    long_traces: 4096
