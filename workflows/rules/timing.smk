"""The timing game over measured costs, and a timing attack on each build."""

PRIMES = list(config["measured"])
REFERENCES = sorted({*config["references"], *config["figures"].values()})


rule measure:
    """Time one build at one size. A constant-time one needs two calls, to show that they agree."""
    output:
        result="times/{primes}/{variant}/{bits}.json",
    log:
        "logs/times/{primes}/{variant}/{bits}.log",
    params:
        **step(
            "timing.steps:measure",
            target="elgamal/{variant}:decrypt",
            samples=lambda wildcards: config["samples"] if wildcards.variant == "blinded" else 2,
            seed=config["seed"],
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule attack:
    output:
        result="attacks/{variant}.json",
    log:
        "logs/attacks/{variant}.log",
    priority: 1
    params:
        **step(
            "timing.steps:attack",
            target="elgamal/{variant}:decrypt",
            traces=config["attack"]["traces"],
            exponent_bytes=config["attack"]["exponent_bytes"],
            seed=config["seed"],
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule report:
    input:
        times=[
            *expand(rules.measure.output, primes=PRIMES, variant="constant-time", bits=REFERENCES),
            *expand(rules.measure.output, primes=PRIMES, variant="windowed", bits=REFERENCES),
            *(
                path
                for primes, sizes in config["measured"].items()
                for path in expand(rules.measure.output, primes=primes, variant="blinded", bits=sizes)
            ),
        ],
        attacks=expand(rules.attack.output, variant=config["attack"]["variants"]),
    output:
        **REPORT,
    log:
        "logs/report.log",
    params:
        **step(
            "timing.report:report",
            references=config["references"],
            figures=config["figures"],
            notes=config["notes"],
        ),
    conda:
        PROGRAMS
    shell:
        STEP
