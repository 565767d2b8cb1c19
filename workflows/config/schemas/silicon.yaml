$defs:
  site:
    type: object
    additionalProperties: false
    required: [code]
    properties:
      kind: { enum: [leak, quiet, unsure] }
      cause: { type: string }
      code: { type: array, minItems: 1, items: { type: [integer, string] } }
      each: { type: boolean }
      samples:
        type: array
        minItems: 1
        items: { type: array, minItems: 2, maxItems: 2, items: { type: integer, minimum: 0 } }
properties:
  data: { type: [string, "null"] }
  download: { type: boolean }
  traces: { type: integer, minimum: 100 }
  cases:
    type: object
    propertyNames: { pattern: "^[A-Za-z0-9-]+$" }
    additionalProperties:
      type: [object, "null"]
      additionalProperties: false
      required: [chip, manifest, image, curves, sites]
      properties:
        chip: { type: string }
        manifest: { type: string }
        image: { type: string }
        curves: { type: array, minItems: 1, items: { type: string } }
        window: { type: string }
        coefficients: { enum: [m0, lpc, m3] }
        shaped: { type: array, items: { type: string } }
        turn:
          type: object
          additionalProperties: false
          required: [at, cycles]
          properties: { at: { type: integer }, cycles: { type: integer, minimum: 1 } }
        sites: { type: object, minProperties: 1, additionalProperties: { $ref: "#/$defs/site" } }
  capture:
    type: [object, "null"]
    additionalProperties: false
    properties:
      chip: { type: string }
      manifest: { type: string }
      image: { type: string }
      samples_per_cycle: { type: integer, minimum: 1, maximum: 16 }
      model: { type: string }
      sets:
        type: array
        minItems: 1
        items:
          type: object
          additionalProperties: false
          required: [traces, plaintexts]
          properties:
            traces: { type: string }
            plaintexts: { type: string }
            uniform: { type: boolean }
      attacks: { type: integer, minimum: 1, maximum: 1000 }
      profiling: { type: integer, minimum: 100, maximum: 100000 }
  builds:
    type: object
    additionalProperties: false
    properties:
      traces: { type: integer, minimum: 100 }
      targets: { type: array, items: { type: string } }
