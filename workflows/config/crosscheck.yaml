# Every bundled target, on every core and compiler, gives the same results on every engine.
format_version: 1
seed: 0
# Patterns for bundled targets, or paths of manifests that have `sources`.
targets: ["*"]
cores: [cortex-m0, cortex-m3, cortex-m4, cortex-m23, cortex-m33]
compilers: [clang, gcc]
# What the lockstep engine is held against.
engines: [unicorn, renode, qemu]
models: [value, pipeline, elmo]
coefficients: null
# In instructions. A longer call is represented by one function inside it.
longest_window: 20000
# By pattern: the only cores that a target is built for, and inputs that it is given.
exceptions:
  "bn*766/*": { cores: [cortex-m4] }
  # Running at full speed, the other engines count no cycles to wait for.
  "elgamal/bucketed:*": { inputs: { bounds: "" } }
presets:
  quick:
    targets: ["aes128/*:encrypt", "mlkem512/plain:decaps"]
    cores: [cortex-m4]
    compilers: [clang]
