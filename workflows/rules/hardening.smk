"""What `harden` finds in masked C, and what its repair costs."""

from leaklab._studies.hardening.cases import Cases

CASES = Cases(config)
BUILD = {
    "target": lambda wildcards: config["targets"][wildcards.name],
    "core": lambda wildcards: "cortex-{}".format(wildcards.build.partition("-")[0]),
    "compiler": lambda wildcards: wildcards.build.partition("-")[2],
    "seed": config["seed"],
}
HARDENED = "hardened/{name}/{build}/{model}"


rule repair:
    """Harden one target for one core and compiler, from where the model before left it."""
    input:
        earlier=lambda w: expand(HARDENED, model=CASES.before(w.name, w.model), name=w.name, build=w.build),
    output:
        result="repairs/{name}/{build}/{model}.json",
        folder=directory(HARDENED),
    log:
        "logs/{name}/{build}/{model}.log",
    params:
        **step("hardening.steps:repair", traces=config["traces"], **BUILD, **MODEL),
    conda:
        PROGRAMS
    shell:
        STEP


rule confirm:
    """A long test of the last repair."""
    input:
        folder=lambda w: HARDENED.format(name=w.name, build=w.build, model=CASES.models(w.name)[-1]),
    output:
        result="confirmed/{name}/{build}/{model}.json",
    log:
        "logs/{name}/{build}/{model}.confirmed.log",
    params:
        **step("hardening.steps:confirm", traces=config["long_traces"], **BUILD, **MODEL),
    conda:
        PROGRAMS
    shell:
        STEP


rule report:
    input:
        results=CASES.paths(rules.repair.output.result, slice(None)),
        confirmed=CASES.paths(rules.confirm.output.result, slice(1)),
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
