properties:
  nulls:
    type: object
    propertyNames: { pattern: "^[A-Za-z0-9-]+$" }
    additionalProperties:
      type: [object, "null"]
      additionalProperties: false
      required: [target, model, order, traces, runs, tails]
      properties:
        target: { type: string }
        model: { type: string }
        order: { enum: [1, 2, 3] }
        traces: { type: integer, minimum: 4 }
        runs: { type: integer, minimum: 1, maximum: 100000 }
        tails: { type: array, items: { type: string } }
  sound:
    type: object
    propertyNames: { pattern: "^[A-Za-z0-9-]+$" }
    additionalProperties:
      type: [object, "null"]
      additionalProperties: false
      required: [target, runs]
      properties:
        target: { type: string }
        runs: { type: integer, minimum: 1, maximum: 100000 }
        options:
          type: object
          additionalProperties: false
          properties:
            model: { type: string }
            traces: { type: integer, minimum: 4 }
            order: { enum: [1, 2, 3] }
            probing: { type: boolean }
  mutation:
    type: object
    additionalProperties: false
    properties:
      builds: { type: array, minItems: 1, uniqueItems: true, items: { type: string, pattern: "^[A-Za-z0-9+-]+ (clang|gcc) O[0-3sgz]$" } }
      guards: { type: array, minItems: 1, uniqueItems: true, items: { enum: [always, public bit, public word, one call in 256] } }
      subjects:
        type: object
        propertyNames: { pattern: "^[A-Za-z0-9-]+$" }
        additionalProperties:
          type: [object, "null"]
          additionalProperties: false
          required: [copies]
          properties:
            copies: { type: integer, minimum: 1 }
            faults: { type: array, minItems: 1, uniqueItems: true, items: { type: string } }
  detection:
    type: object
    additionalProperties: false
    properties:
      traces: { type: integer, minimum: 500 }
      runs: { type: integer, minimum: 1, maximum: 100000 }
      multiples: { type: array, minItems: 1, items: { type: number, exclusiveMinimum: 0, maximum: 1.8 } }
