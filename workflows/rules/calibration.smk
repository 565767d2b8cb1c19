"""How often the assessment is wrong: false alarms, the tails of its p-values, and missed leaks."""

GADGETS = f"{workflow.basedir}/config/calibration/gadgets.toml"
NULLS = {name: case for name, case in config["nulls"].items() if case}
NULL_TARGETS = {
    name: GADGETS * case["target"].startswith(":") + case["target"] for name, case in NULLS.items()
}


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
