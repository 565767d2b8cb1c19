# Every model against public measurements of three chips.
format_version: 1
seed: 0
models: [value, transition, pipeline, elmo, sam4s, lpc1114, lpc1313, strict]
# A folder with the authors' repositories, each under its own name; by default LEAKLAB_SILICON_DIR.
data: null
# Whether to download the files that neither that folder nor the cache has.
download: false
# Of each simulated t-test. There is no noise, so these find more than the authors' 50,000 could.
traces: 20000

# Measured t-curves, with the authors' images. Files are named as in silicon/files.toml, and manifests
# lie beside that. A site is some `code`, as addresses or functions, and the `samples` measured there.
# It is a leak of known `cause`, `quiet`, or `unsure`. `shaped` names the components that were designed
# with the case in view; for all others the case is a test. `turn` is a loop's measured period.
cases:
  isw:
    chip: LPC1313
    manifest: isw.toml
    image: isw.elf
    curves: [isw.txt]
    shaped: [alu, held_operand, port]
    sites:
      cycle 12: { cause: successive ALU results, code: [0x800017a], samples: [[2970, 3200]] }
      cycle 14: { cause: operand latch, code: [0x800017e], samples: [[3470, 3700]] }
      cycle 16: { cause: read port, code: [0x8000182], samples: [[3970, 4200]] }
      cycle 17: { cause: operand latch, code: [0x8000184], samples: [[4220, 4450]] }
      cycle 21: { cause: read port, code: [0x800018c], samples: [[5220, 5450]] }
      cycles 22 to 24:
        { cause: two stores, code: [0x800018e, 0x8000190, 0x8000192], samples: [[5470, 6200]] }
      cycles 9, 13 and 18:
        kind: unsure
        code: [0x8000174, 0x800017c, 0x8000186]
        samples: [[2220, 2450], [3220, 3450], [4470, 4700]]
      cycles after strong peaks:
        kind: unsure
        code: [0x8000180, 0x8000188, 0x800018a, 0x8000194, 0x8000196, 0x8000198, 0x800019a, 0x800019c]
        samples: [[3720, 3950], [4720, 5200], [6220, 7450]]
      other cycles:
        kind: quiet
        code: [0x8000164, 0x8000166, 0x8000168, 0x800016a, 0x800016c, 0x800016e, 0x8000170, 0x8000172,
               0x8000176, 0x8000178]
        samples: [[0, 2200], [2470, 2950]]
  key-addition:
    chip: LPC1313
    manifest: masked-aes.toml
    image: key-addition.elf
    curves: [key-addition.txt]
    window: MADK
    shaped: [stored]
    turn: { at: 0x80001ce, cycles: 11 }
    sites:
      load: { cause: register, code: [0x80001d0], samples: [[3720, 3950]] }
      store: { cause: write buffer, code: [0x80001d6], samples: [[4720, 4950]] }
      rest of the loop:
        kind: quiet
        code: [0x80001ce, 0x80001d2, 0x80001d4, 0x80001d8, 0x80001da]
        samples: [[0, 3700], [3970, 4700], [4970, 6450]]
  sbox:
    chip: LPC1313
    manifest: masked-aes.toml
    image: sbox.elf
    curves: [sbox.txt]
    window: MSbox
    turn: { at: 0x80001ea, cycles: 8 }
    sites:
      loop: { cause: several, code: [MSbox] }
  round:
    chip: LPC1313
    manifest: masked-aes.toml
    image: round.elf
    curves: [round.txt]
    window: starttrigger..endtrigger
    sites:
      each of four steps: { cause: several, code: [MSbox, MShiftRow, MMixColumn, MADK], each: true }
  hardened-m3:
    chip: LPC1313
    manifest: hardened-aes-m3.toml
    image: hardened.elf
    curves: [hardened-m3.txt]
    window: starttrigger..endtrigger
    shaped: [byte_pairs]
    sites:
      MixColumns: { cause: bytes of one word, code: [MMixColumn], samples: [[13833, 21291]] }
      SubBytes: { kind: unsure, code: [MSbox], samples: [[0, 12020]] }
      other steps:
        kind: quiet
        code: [MShiftRow, MaskingKey, MADK, SafeCopy]
        samples: [[12020, 13833], [21291, 31000]]
  hardened-m0:
    chip: LPC1114
    manifest: hardened-aes-m0.toml
    image: hardened.elf
    curves: [hardened-m0-1.txt, hardened-m0-2.txt]
    window: starttrigger..Finalize
    coefficients: lpc
    shaped: [byte_pairs]
    sites:
      ten rounds: { kind: quiet, code: [MSbox, MShiftRow, MMixColumn, MaskingKey, MADK, SafeCopy] }

# Measured traces of an AES. `model` is the one that was fitted to them, or `fitted` for this run's.
capture:
  chip: SAM4S
  manifest: sam4s-aes.toml
  image: sam4s.hex
  samples_per_cycle: 4
  model: sam4s
  # In the first set one byte of the plaintext has only two values, so CPA leaves it out.
  sets:
    - { traces: traces-1.npy, plaintexts: plaintexts-1.npy, uniform: false }
    - { traces: traces-2.npy, plaintexts: plaintexts-2.npy }
    - { traces: traces-3.npy, plaintexts: plaintexts-3.npy }
    - { traces: traces-4.npy, plaintexts: plaintexts-4.npy }
  attacks: 5
  profiling: 4000

# The gate's verdict on these under every model. Whole decapsulations take minutes each, so the masked
# ML-KEM builds are represented by their gadgets.
builds:
  traces: 2048
  targets:
    - aes128/masked:encrypt
    - mlkem-gadgets/masked:linear
    - mlkem-gadgets/masked:decode
    - mlkem-gadgets/masked:encode
    - mlkem-gadgets/masked:noise
    - mlkem-gadgets/masked:compare
    - mlkem-gadgets/masked-shuffled:linear
    - mlkem-gadgets/masked-shuffled:decode
    - mlkem-gadgets/masked-shuffled:encode
    - mlkem-gadgets/masked-shuffled:noise
    - mlkem-gadgets/masked-shuffled:compare
    - mlkem-gadgets/masked-portable:linear
    - mlkem-gadgets/masked-portable:decode
    - mlkem-gadgets/masked-portable:encode
    - mlkem-gadgets/masked-portable:noise
    - mlkem-gadgets/masked-portable:compare
    - rekey/masked:multiply
    - rekey/masked-shuffled:multiply

presets:
  quick:
    traces: 2000
    capture: { attacks: 1, profiling: 1000 }
    builds: { traces: 1000, targets: [mlkem-gadgets/masked:linear] }
