# What it costs to recover a key, by build, attack and noise.
format_version: 1
engine: lockstep
seed: 0
models: [transition]
coefficients: null
noises: [0.25, 1, 4]

# Each attack runs against each variant, which stands for {} in its target and graph. `options` are
# those of `leaklab.attack`, in which `traces` is the budget. A case skips the noise levels above
# its `most_noise`, unless that leaves none, and may have a `model` of its own. `null` removes it.
cases:
  aes-cpa:
    attack: cpa
    target: aes128/{}:encrypt
    variants: [plain, shuffled, masked]
    options: { traces: 16384, keys: 10 }
  aes-template:
    attack: template
    target: aes128/{}:encrypt
    variants: [plain, shuffled, masked, masked-1]
    options: { traces: 8192, keys: 10, profiling: 20000 }
  aes-neural:
    attack: neural
    target: aes128/{}:encrypt
    variants: [plain, shuffled, masked]
    most_noise: 1
    options: { traces: 4096, keys: 10, profiling: 20000 }
  aes-shares:
    attack: sasca
    target: aes128/{}:encrypt
    variants: [masked-1, masked-2]
    options:
      traces: 2048
      keys: 10
      profiling: 10000
      labels: leaklab.schemes.aes_attacks:shared_state
      probes: { state: "[r0]:16@aes_shift_rows" }
      window: aes_shift_rows..aes_fold_round_key#1
      graph: attacks/{}.txt
  mlkem-decoder:
    attack: key
    target: mlkem768/{}:decrypt
    variants: [plain, shuffled, masked-bitwise, masked, masked-shuffled]
    most_noise: 1
    options: { keys: 10 }
  mlkem-three-shares:
    attack: key
    target: mlkem768/{}:decrypt
    variants: [masked-2]
    most_noise: 0.25
    options: { keys: 10, traces: 8192 }
  mlkem-decoder-by-weight:
    attack: key
    target: mlkem768/{}:decrypt
    variants: [shuffled]
    most_noise: 1
    options: { method: weight, keys: 10 }
  mlkem-encoder:
    attack: key
    target: mlkem768/{}:decaps
    variants: [plain, masked-bitwise]
    most_noise: 1
    options: { point: encoder, keys: 10 }
  mlkem-keygen-ntt:
    attack: ntt
    target: mlkem768/{}:keygen
    variants: [plain, shuffled-ntt-fine, shuffled-ntt-coarse-in-group, shuffled-ntt-coarse-full]
    most_noise: 1
    options: { keys: 2 }
  mlkem-encaps-ntt:
    attack: ntt
    target: mlkem768/{}:encaps
    variants: [plain, shuffled-ntt-fine, shuffled-ntt-coarse-in-group, shuffled-ntt-coarse-full]
    most_noise: 1
    options: { keys: 2 }
  mlkem-inverse-ntt:
    attack: ntt
    target: mlkem768/{}:decrypt
    variants: [plain, shuffled, shuffled-ntt-coarse-full]
    most_noise: 1
    options: { traces: 48, profiling: 512 }
  # Under the model of Hamburg et al.
  mlkem-masked-inverse-ntt:
    attack: ntt
    target: mlkem768/{}:decrypt
    variants: [masked, masked-shuffled, masked-2]
    model: value
    most_noise: 0.25
    options: { traces: 12, profiling: 128 }

presets:
  quick:
    noises: [1]
    cases:
      aes-cpa: { options: { traces: 1024, keys: 1 } }
      aes-template: { variants: [plain, shuffled, masked], options: { traces: 1024, keys: 1, profiling: 4096 } }
      aes-neural: null
      aes-shares: { options: { traces: 512, keys: 1, profiling: 4096 } }
      mlkem-decoder: { variants: [plain, masked-bitwise], options: { keys: 1 } }
      mlkem-three-shares: null
      mlkem-decoder-by-weight: null
      mlkem-encoder: null
      mlkem-keygen-ntt: { variants: [plain], options: { keys: 1 } }
      mlkem-encaps-ntt: null
      mlkem-inverse-ntt: null
      mlkem-masked-inverse-ntt: null
