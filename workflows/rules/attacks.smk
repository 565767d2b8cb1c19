"""The traces needed to recover a key, against each build's cost."""

from leaklab._studies.attacks.steps import noises_of

CASES = {name: case for name, case in config["cases"].items() if case}


rule attack:
    """Run one attack on one build at one noise level, and keep it for `leaklab replay`."""
    output:
        result="costs/{case}/{variant}/{model}/noise-{noise}.json",
        experiment=directory("experiments/{case}/{variant}/{model}/noise-{noise}"),
    log:
        "logs/{case}/{variant}/{model}/noise-{noise}.log",
    params:
        **step(
            "attacks.steps:attack",
            name=lambda wildcards: CASES[wildcards.case]["attack"],
            target=lambda wildcards: CASES[wildcards.case]["target"].replace("{}", wildcards.variant),
            options=lambda wildcards: CASES[wildcards.case].get("options", {}),
            engine=config["engine"],
            seed=config["seed"],
            model=lambda wildcards: config["models"].get(wildcards.model, wildcards.model),
            coefficients=MODEL["coefficients"],
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule report:
    input:
        results=[
            path
            for name, case in CASES.items()
            for path in expand(
                rules.attack.output.result,
                case=name,
                variant=case["variants"],
                model=case.get("model", config["models"]),
                noise=noises_of(case, config["noises"]),
            )
        ],
    output:
        **REPORT,
    log:
        "logs/report.log",
    params:
        **step("attacks.report:report", notes=config["notes"]),
    conda:
        PROGRAMS
    shell:
        STEP
