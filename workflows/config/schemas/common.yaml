$schema: https://json-schema.org/draft/2020-12/schema
description: The settings that several workflows have.
properties:
  format_version: { const: 1 }
  quick: { type: boolean }
  engine: { enum: [lockstep, unicorn, renode, qemu] }
  seed: { type: integer, minimum: 0, maximum: 4294967295 }
  shards: { type: integer, minimum: 1, maximum: 1024 }
  coefficients: { type: [string, "null"] }
  models:
    type: array
    minItems: 1
    maxItems: 16
    items: { type: string }
  noises:
    type: array
    minItems: 1
    maxItems: 16
    uniqueItems: true
    items: { type: number, minimum: 0, maximum: 1000000 }
