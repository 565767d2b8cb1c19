$schema: https://json-schema.org/draft/2020-12/schema
description: The settings of the compare workflow.
$defs:
  traces: { type: integer, minimum: 4, maximum: 67108864 }
properties:
  targets:
    type: object
    minProperties: 1
    maxProperties: 8
    propertyNames: { type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$" }
    additionalProperties:
      type: [string, object]
      required: [target]
      properties: { target: { type: string } }
  options: { type: object }
  gate: { type: boolean }
  reference_traces: { $ref: "#/$defs/traces" }
  compilers:
    type: array
    uniqueItems: true
    items: { type: string, pattern: "(?i)^(clang|gcc)( +-?O[0-3sz])?$" }
  window: { type: [string, "null"] }
  assessment:
    type: object
    additionalProperties: false
    properties:
      traces: { $ref: "#/$defs/traces" }
      traces_if_masked: { $ref: "#/$defs/traces" }
      most_elmo_traces: { $ref: "#/$defs/traces" }
      masks_off_traces: { $ref: "#/$defs/traces" }
      controls: { type: boolean }
      shards: { type: integer, minimum: 1, maximum: 1024 }
      message_weight: { type: [integer, "null"], minimum: 0, maximum: 256 }
  sweep:
    type: object
    additionalProperties: false
    properties:
      traces: { $ref: "#/$defs/traces" }
      keys: { type: integer, minimum: 0, maximum: 64 }
      message_weights:
        type: array
        uniqueItems: true
        items: { type: integer, minimum: 0, maximum: 256 }
  attacks:
    type: object
    additionalProperties: false
    properties:
      names:
        type: array
        uniqueItems: true
        items: { enum: [cpa, template, neural, sasca, key, ntt] }
      labels: { type: [string, "null"] }
      secret: { type: [string, "null"] }
      profiling: { type: integer, minimum: 64, maximum: 67108864 }
      keys: { type: integer, minimum: 1, maximum: 1000 }
      traces: { type: integer, minimum: 1, maximum: 67108864 }
