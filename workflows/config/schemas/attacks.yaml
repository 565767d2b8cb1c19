$schema: https://json-schema.org/draft/2020-12/schema
description: The settings of the attacks workflow.
$defs:
  name: { type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$" }
properties:
  cases:
    type: object
    propertyNames: { $ref: "#/$defs/name" }
    additionalProperties:
      type: [object, "null"]
      additionalProperties: false
      required: [attack, target, variants]
      properties:
        attack: { enum: [cpa, template, neural, sasca, key, ntt] }
        target: { type: string }
        variants: { type: array, minItems: 1, uniqueItems: true, items: { $ref: "#/$defs/name" } }
        most_noise: { type: number, minimum: 0 }
        model: { enum: [value, transition, pipeline] }
        options:
          type: object
          propertyNames:
            enum:
              [traces, keys, profiling, order, distance, shift, points, templates, network, point,
               method, classifier, labels, secret, window, graph, probes]
