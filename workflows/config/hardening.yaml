# Findings and cycles before and after `leaklab harden`.
format_version: 1
seed: 0
models: [strict]
coefficients: null
targets:
  aes: aes128/masked-bare:encrypt
  rekey: rekey/masked-bare:multiply
  decode: mlkem-gadgets/masked-bare:decode
  encode: mlkem-gadgets/masked-bare:encode
  noise: mlkem-gadgets/masked-bare:noise
  compare: mlkem-gadgets/masked-bare:compare
# Each is a core and a compiler.
builds: [m0-gcc, m3-clang, m4-clang, m33-gcc]
# Of the search. The last test has four times as many.
traces: 1024
presets:
  quick:
    models: [pipeline]
    targets: { rekey: "rekey/masked-bare:multiply" }
    builds: [m4-clang]
