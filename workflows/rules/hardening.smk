"""What `harden` finds in masked C, and what its repair costs."""

BUILD = {
    "target": lambda wildcards: config["targets"][wildcards.name],
    "core": lambda wildcards: "cortex-{}".format(wildcards.build.partition("-")[0]),
    "compiler": lambda wildcards: wildcards.build.partition("-")[2],
    "seed": config["seed"],
}
HARDENED = "hardened/{name}/{build}/{model}"


def chosen(name, key):
    """The builds or models of one target."""
    allowed = config["only"].get(name, {}).get(key, config[key])
    return [each for each in config[key] if each in allowed] or list(config[key])[:1]


def earlier_repair(wildcards):
    models = chosen(wildcards.name, "models")
    return expand(HARDENED, model=models[: models.index(wildcards.model)][-1:], allow_missing=True)


def each_case(pattern, models):
    return [
        path
        for name in config["targets"]
        for path in expand(pattern, name=name, build=chosen(name, "builds"), model=chosen(name, "models")[models])
    ]


rule repair:
    """Harden one target for one core and compiler, from where the model before left it."""
    input:
        earlier=earlier_repair,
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
        folder=lambda wildcards: HARDENED.format(
            name=wildcards.name, build=wildcards.build, model=chosen(wildcards.name, "models")[-1]
        ),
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
        results=each_case(rules.repair.output.result, slice(None)),
        confirmed=each_case(rules.confirm.output.result, slice(1)),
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
