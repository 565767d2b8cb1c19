$schema: https://json-schema.org/draft/2020-12/schema
description: The settings of the hardening workflow.
properties:
  targets:
    type: object
    minProperties: 1
    propertyNames: { type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$" }
    additionalProperties: { type: string }
  builds:
    type: array
    minItems: 1
    uniqueItems: true
    items: { type: string, pattern: "^m(0|3|4|23|33)-(clang|gcc)$" }
  traces: { type: integer, minimum: 4, maximum: 16777216 }
  long_traces: { type: integer, minimum: 4, maximum: 67108864 }
  only:
    type: object
    additionalProperties:
      type: object
      additionalProperties: false
      properties:
        builds: { type: array, items: { type: string } }
        models: { type: array, items: { type: string } }
