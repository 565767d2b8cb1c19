format_version: 1
targets:
  plain: firmware.toml:substitute
  masked: firmware.toml:refresh
models: [value]
noises: [1]
assessment: { traces: 1000, traces_if_masked: 2000 }
sweep: { traces: 500, keys: 1 }
attacks: { names: [cpa], traces: 200, keys: 1 }
