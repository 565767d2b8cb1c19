# Every bundled target, on every core and compiler, gives the same results on every engine.
format_version: 1
seed: 0
# Patterns for bundled targets, or paths of manifests that have `sources`.
targets: ["*"]
cores: [cortex-m0, cortex-m3, cortex-m4, cortex-m23, cortex-m33]
compilers: [clang, gcc]
# With a number, a target gets only so many builds: M4 with Clang, and the others in turn.
builds_per_target: null
# What the lockstep engine is held against.
engines: [unicorn, renode, qemu]
models: [strict, elmo]
coefficients: null
# How many instructions each engine follows, in whole calls of up to 8 different inputs.
budgets: { unicorn: 2000000, renode: 40000, qemu: 40000 }
# Where no whole call fits, it follows one function of at most so many instructions.
longest_window: 20000
# By pattern: the only cores that a target is built for, and inputs that it is given.
exceptions:
  "bn*766/*": { cores: [cortex-m4] }
  # Running at full speed, the other engines count no cycles to wait for.
  "elgamal/bucketed:*": { inputs: { bounds: "" } }
presets:
  quick:
    targets: ["aes128/*:encrypt", "mlkem512/plain:decaps"]
    budgets: { unicorn: 100000, renode: 20000, qemu: 20000 }
    cores: [cortex-m4]
    compilers: [clang]
