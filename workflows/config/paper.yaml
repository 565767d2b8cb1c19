# Every other workflow, an overview of all schemes, and figures and tables for a paper.
format_version: 1
seed: 0
# Into how many jobs each t-test is split, as for a cluster.
shards: 1
workflows: [compare, calibration, crosscheck, kyber, attacks, rekeying, pairing, timing, hardening]
# By workflow, what to change of its settings.
settings:
  # The whole cross-check would add hours. This budget still holds a plain decapsulation.
  crosscheck: { builds_per_target: 2, budgets: { unicorn: 1000000 } }
# A folder like `results`, whose tables then stand in for running those workflows.
reuse: null
# In inches.
column_width: 3.33

# Each variant is assessed and timed here, and compared with its scheme's first. `attack` is the
# workflow whose summary has its attacks, and the columns that pick them. The best is shown.
# `null` removes one.
schemes:
  AES-128:
    target: aes128/{}:encrypt
    variants: [plain, shuffled, masked, masked-1]
    traces: 10000
    attack: { workflow: attacks, where: { model: transition, noise: 1 } }
  ML-KEM-768:
    target: mlkem768/{}:decrypt
    variants: [plain, shuffled, masked-bitwise, masked, masked-shuffled]
    window: poly_tomsg
    traces: 10000
    attack: { workflow: attacks, where: { model: transition, noise: 1 } }
  Stream cipher:
    target: "{}/plain:encrypt"
    variants: [aes128-ctr, 2prg]
    traces: 2000
    attack: { workflow: rekeying, where: { noise: 2 } }
  ISAP:
    target: isap/{}:rekey
    variants: [k-128]
    traces: 2000
    attack: { workflow: rekeying, where: { noise: 2 } }
  Re-keying:
    target: rekey/{}:multiply
    variants: [plain, shuffled, masked, masked-shuffled]
    traces: 10000
    attack: { workflow: rekeying, where: { noise: 2 } }
  Pairing KEM:
    target: begkem/{}:decaps
    variants: [unshared, original, plus]
    window: line_at_point
    traces: 512
    attack: { workflow: pairing, where: { noise: 2 } }
  Pairing MAC:
    target: bnmac/{}:tag
    variants: [basic, resilient]
    window: line_at_point
    traces: 512
    attack: { workflow: pairing, where: { noise: 2 } }
  ElGamal:
    target: elgamal/{}:decrypt
    variants: [leaky, blinded, bucketed, constant-time]
    test: timing
    traces: 256
    attack: { workflow: timing, where: {} }
presets:
  quick:
    schemes:
      AES-128: { traces: 1000 }
      ML-KEM-768: { traces: 1000 }
      Re-keying: { traces: 1000 }
      Pairing KEM: null
      Pairing MAC: null
      ElGamal: { variants: [leaky, constant-time] }
