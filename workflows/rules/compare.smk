"""Cost, leakage and attacks of several builds of one operation."""

from leaklab._studies.compare.steps import builds_of

BUILDS = builds_of(config["targets"], config["compilers"])
VARIANTS = list(BUILDS)
NOISES = [f"{noise:g}" for noise in config["noises"]]
MAIN_MODEL = "transition" if "transition" in config["models"] else next(iter(config["models"]))
ATTACKS = config["attacks"]["names"]
HAS_SWEEP = config["sweep"]["keys"] or config["sweep"]["message_weights"]
SIMULATION = {
    **{
        key: lambda wildcards, key=key: BUILDS[wildcards.variant][key]
        for key in ("target", "compiler", "opt")
    },
    "window": lambda wildcards: config["window"],
    "engine": config["engine"],
    "seed": config["seed"],
}
SHARDS = config["assessment"]["shards"]
ASSESSMENT = {**SIMULATION, **MODEL, **config["assessment"]}


wildcard_constraints:
    variant="[^/]+",


rule build:
    """Keep one build's ELF, and count its instructions."""
    output:
        elf="build/{variant}.elf",
        result="build/{variant}.json",
    log:
        "logs/build/{variant}.log",
    params:
        **step("compare.steps:build", **SIMULATION),
    conda:
        PROGRAMS
    shell:
        STEP


rule shard:
    """Sum one part of an assessment's traces."""
    output:
        part=temp("shards/{variant}/{model}/{index}.zip"),
    log:
        "logs/shards/{variant}/{model}/{index}.log",
    priority: 1
    params:
        **step("compare.steps:shard", **ASSESSMENT),
    conda:
        PROGRAMS
    shell:
        STEP


rule assess:
    """Test one build at length under one model, and again with its masks off if it has any."""
    input:
        parts=expand(rules.shard.output, index=range(SHARDS) if SHARDS > 1 else [], allow_missing=True),
    output:
        result="tvla/{variant}/{model}.json",
        curves=directory("tvla/{variant}/{model}.curves"),
    log:
        "logs/tvla/{variant}/{model}.log",
    priority: 1
    threads: max(workflow.cores // 4, 1)
    params:
        **step("compare.steps:assess", **ASSESSMENT),
    conda:
        PROGRAMS
    shell:
        STEP


rule sweep:
    """Test one build at one noise level, for each fixed key."""
    output:
        result="sweep/{variant}/{model}/noise-{noise}.json",
    log:
        "logs/sweep/{variant}/{model}/noise-{noise}.log",
    params:
        **step("compare.steps:sweep", **SIMULATION, **MODEL, **config["sweep"]),
    conda:
        PROGRAMS
    shell:
        STEP


rule attack:
    """Attack every build at every noise level in one process, which compiles each network once."""
    output:
        result="attacks/{attack}/{model}.json",
    log:
        "logs/attacks/{attack}/{model}.log",
    priority: 2
    params:
        **step(
            "compare.steps:attack",
            targets=BUILDS,
            window=lambda wildcards: config["window"],
            engine=config["engine"],
            seed=config["seed"],
            noises=config["noises"],
            sizes={key: config["attacks"][key] for key in ("profiling", "keys", "traces")},
            labels=lambda wildcards: config["attacks"]["labels"],
            secret=lambda wildcards: config["attacks"]["secret"],
            **MODEL,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule report:
    """Gather every result into the tables, the figures and the page."""
    input:
        builds=expand(rules.build.output.result, variant=VARIANTS),
        assessments=expand(rules.assess.output.result, model=config["models"], variant=VARIANTS),
        sweeps=expand(
            rules.sweep.output.result,
            noise=NOISES if HAS_SWEEP else [],
            variant=VARIANTS,
            model=MAIN_MODEL,
        ),
        attacks=expand(rules.attack.output.result, attack=ATTACKS, model=MAIN_MODEL),
    output:
        **REPORT,
    log:
        "logs/report.log",
    params:
        **step("compare.report:report", settings=config),
    conda:
        PROGRAMS
    shell:
        STEP
