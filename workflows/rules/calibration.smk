"""How often the assessment is wrong: false alarms, the tails of its p-values, and missed faults."""

GADGETS = f"{workflow.basedir}/config/calibration/gadgets.toml"
NULLS = {name: case for name, case in config["nulls"].items() if case}
NULL_TARGETS = {
    name: GADGETS * case["target"].startswith(":") + case["target"] for name, case in NULLS.items()
}
SUBJECTS = f"{workflow.basedir}/config/calibration/subjects"
SOUND = {name: case for name, case in config["sound"].items() if case}
MUTATED = {name: case for name, case in config["mutation"]["subjects"].items() if case}


rule null:
    """Compare two random classes of one target, many times."""
    output:
        result="nulls/{case}.json",
    log:
        "logs/nulls/{case}.log",
    params:
        **step(
            "calibration.steps:null",
            target=lambda wildcards: NULL_TARGETS[wildcards.case],
            seed=config["seed"],
            **{
                key: lambda wildcards, key=key: NULLS[wildcards.case][key]
                for key in ("model", "order", "traces", "runs", "tails")
            },
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule sound:
    """Put one sound gadget through the gate, many times."""
    output:
        result="sound/{case}.json",
    log:
        "logs/sound/{case}.log",
    params:
        **step(
            "calibration.steps:sound",
            target=lambda wildcards: GADGETS * SOUND[wildcards.case]["target"].startswith(":")
            + SOUND[wildcards.case]["target"],
            seed=config["seed"],
            options=lambda wildcards: SOUND[wildcards.case].get("options", {}),
            runs=lambda wildcards: SOUND[wildcards.case]["runs"],
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule mutate:
    """Plant each fault in one subject, and put every mutant through the gate."""
    input:
        subject=Path(SUBJECTS, "{name}.toml"),
    output:
        result="mutants/{name}.json",
        folder=directory("mutants/{name}"),
    log:
        "logs/mutants/{name}.log",
    wildcard_constraints:
        name="[A-Za-z0-9-]+",
    params:
        **step(
            "calibration.mutation:mutate",
            builds=config["mutation"]["builds"],
            guards=config["mutation"]["guards"],
            faults=lambda wildcards: MUTATED[wildcards.name].get("faults"),
            copies=lambda wildcards: MUTATED[wildcards.name]["copies"],
            seed=config["seed"],
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule detect:
    """Look for one planted leak of each size, many times."""
    output:
        result="detection.json",
    log:
        "logs/detection.log",
    params:
        **step(
            "calibration.steps:detect",
            target=lambda wildcards: f"{GADGETS}:planted",
            seed=config["seed"],
            **config["detection"],
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule report:
    input:
        nulls=expand(rules.null.output.result, case=NULLS),
        sound=expand(rules.sound.output.result, case=SOUND),
        mutants=expand(rules.mutate.output.result, name=MUTATED),
        detection=rules.detect.output.result,
    output:
        **REPORT,
    log:
        "logs/report.log",
    params:
        **step("calibration.report:report"),
    conda:
        PROGRAMS
    shell:
        STEP
