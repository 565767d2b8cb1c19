"""Cost, leakage and attacks of several builds of one operation."""

from leaklab._studies.compare.builds import builds_of

BUILDS = builds_of(config)
VARIANTS = list(BUILDS)
NOISES = [f"{noise:g}" for noise in config["noises"]]
MAIN_MODEL = "transition" if "transition" in config["models"] else next(iter(config["models"]))
ATTACKED = [
    (attack, variant)
    for attack in config["attacks"]["names"]
    for variant, build in BUILDS.items()
    if build.offers(attack, config["attacks"])
]
HAS_SWEEP = config["sweep"]["keys"] or config["sweep"]["message_weights"]
SHARDS = config["assessment"]["shards"]
TVLA = {"options": lambda wildcards: BUILDS[wildcards.variant].options("tvla"), **MODEL}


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
        **step("compare.steps:build", options=lambda wildcards: BUILDS[wildcards.variant].options()),
    conda:
        PROGRAMS
    shell:
        STEP


rule gate:
    """Run `leaklab check` on one build."""
    output:
        result="gate/{variant}.json",
    log:
        "logs/gate/{variant}.log",
    priority: 1
    params:
        **step("compare.steps:gate", options=lambda wildcards: BUILDS[wildcards.variant].options("check")),
    conda:
        PROGRAMS
    shell:
        STEP


rule reproduce:
    """Have the chosen engine make some of the traces that lockstep makes."""
    output:
        result="reproduced/{variant}/{model}.json",
    log:
        "logs/reproduced/{variant}/{model}.log",
    priority: 2
    params:
        **step(
            "compare.steps:reproduce",
            options=lambda wildcards: BUILDS[wildcards.variant].options(),
            engine=config["engine"],
            traces=config["reference_traces"],
            **MODEL,
        ),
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
        **step("compare.steps:shard", sizes=config["assessment"], **TVLA),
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
        experiments=directory("experiments/tvla/{variant}/{model}"),
    log:
        "logs/tvla/{variant}/{model}.log",
    priority: 1
    threads: max(workflow.cores // 4, 1)
    params:
        **step(
            "compare.steps:assess",
            sizes=config["assessment"],
            engine=config["engine"],
            reference_traces=config["reference_traces"],
            **TVLA,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule sweep:
    """Test one build at one noise level, for each fixed key."""
    output:
        result="sweep/{variant}/{model}/noise-{noise}.json",
        experiments=directory("experiments/sweep/{variant}/{model}/noise-{noise}"),
    log:
        "logs/sweep/{variant}/{model}/noise-{noise}.log",
    params:
        **step("compare.steps:sweep", **TVLA, **config["sweep"]),
    conda:
        PROGRAMS
    shell:
        STEP


rule attack:
    """Run one attack on one build at one noise level."""
    output:
        result="attacks/{attack}/{variant}/{model}/noise-{noise}.json",
        experiment=directory("experiments/attacks/{attack}/{variant}/{model}/noise-{noise}"),
    log:
        "logs/attacks/{attack}/{variant}/{model}/noise-{noise}.log",
    priority: 2
    params:
        **step(
            "compare.steps:attack",
            options=lambda wildcards: BUILDS[wildcards.variant].attack_options(
                wildcards.attack, config["attacks"]
            ),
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
        gates=expand(rules.gate.output.result, variant=VARIANTS if config["gate"] else []),
        reproduced=expand(
            rules.reproduce.output.result,
            variant=VARIANTS if config["engine"] != "lockstep" else [],
            model=config["models"],
        ),
        assessments=expand(rules.assess.output.result, model=config["models"], variant=VARIANTS),
        sweeps=expand(
            rules.sweep.output.result,
            noise=NOISES if HAS_SWEEP else [],
            variant=VARIANTS,
            model=MAIN_MODEL,
        ),
        attacks=[
            path
            for attack, variant in ATTACKED
            for path in expand(
                rules.attack.output.result, attack=attack, variant=variant, model=MAIN_MODEL, noise=NOISES
            )
        ],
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
