$schema: https://json-schema.org/draft/2020-12/schema
description: The settings of the paper workflow.
properties:
  workflows:
    type: array
    uniqueItems: true
    items: { $ref: "#/$defs/workflow" }
  settings:
    type: object
    propertyNames: { $ref: "#/$defs/workflow" }
    additionalProperties: { type: [object, "null"] }
  reuse: { type: [string, "null"] }
  column_width: { type: number, minimum: 2, maximum: 20 }
  schemes:
    type: object
    propertyNames: { type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9 -]{0,39}$" }
    additionalProperties:
      type: [object, "null"]
      required: [target, variants, traces, attack]
      additionalProperties: false
      properties:
        target: { type: string }
        variants: { type: array, minItems: 1, uniqueItems: true, items: { type: string, pattern: "^[A-Za-z0-9-]+$" } }
        window: { type: string }
        test: { enum: [power, timing] }
        traces: { type: integer, minimum: 4, maximum: 67108864 }
        attack:
          type: object
          required: [workflow, where]
          properties: { workflow: { type: string }, where: { type: object } }
$defs:
  workflow: { enum: [compare, calibration, crosscheck, kyber, attacks, rekeying, pairing, timing, hardening] }
