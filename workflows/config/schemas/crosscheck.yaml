properties:
  targets: { type: array, minItems: 1, items: { type: string } }
  cores: { $ref: "#/$defs/cores" }
  compilers: { type: array, minItems: 1, uniqueItems: true, items: { enum: [clang, gcc] } }
  builds_per_target: { type: [integer, "null"], minimum: 1 }
  engines: { type: array, minItems: 1, uniqueItems: true, items: { enum: [unicorn, renode, qemu] } }
  budgets:
    type: object
    propertyNames: { enum: [unicorn, renode, qemu] }
    additionalProperties: { type: integer, minimum: 0, maximum: 10000000 }
  longest_window: { type: integer, minimum: 1, maximum: 20000000 }
  exceptions:
    type: object
    additionalProperties:
      type: object
      additionalProperties: false
      properties:
        cores: { $ref: "#/$defs/cores" }
        inputs: { type: object, additionalProperties: { type: string } }
$defs:
  cores:
    type: array
    minItems: 1
    uniqueItems: true
    items: { enum: [cortex-m0, cortex-m0+, cortex-m3, cortex-m4, cortex-m23, cortex-m33] }
