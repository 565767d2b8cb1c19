"""What `harden` finds in masked C, and what its repair costs."""


rule repair:
    """Harden one target for one core and compiler, under one model."""
    output:
        result="repairs/{name}/{build}/{model}.json",
        folder=directory("hardened/{name}/{build}/{model}"),
    log:
        "logs/{name}/{build}/{model}.log",
    params:
        **step(
            "hardening.steps:repair",
            target=lambda wildcards: config["targets"][wildcards.name],
            core=lambda wildcards: "cortex-{}".format(wildcards.build.partition("-")[0]),
            compiler=lambda wildcards: wildcards.build.partition("-")[2],
            traces=config["traces"],
            seed=config["seed"],
            **MODEL,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule report:
    input:
        results=expand(
            rules.repair.output.result, model=config["models"], name=config["targets"], build=config["builds"]
        ),
    output:
        **REPORT,
    log:
        "logs/report.log",
    params:
        **step("hardening.steps:report", notes=config["notes"]),
    conda:
        PROGRAMS
    shell:
        STEP
