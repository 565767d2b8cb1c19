"""Every model against public measurements of real chips."""

CASES = {name: case for name, case in config["cases"].items() if case}
BUILDS = config["builds"]["targets"]
# The arguments with which a step finds the authors' files.
FILES = {"data": config["data"], "download": config["download"]}


rule case:
    """Test one measured case under every model."""
    output:
        result="cases/{name}.json",
        manifest="cases/{name}.toml",
    log:
        "logs/cases/{name}.log",
    params:
        **step(
            "silicon.cases:score",
            case=lambda wildcards: CASES[wildcards.name],
            models=config["models"],
            traces=config["traces"],
            seed=config["seed"],
            **FILES,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule capture:
    """Fit the measured traces, score every model on them, and attack them beside simulated ones."""
    output:
        result="capture/result.json",
        manifest="capture/target.toml",
        fitted="capture/fitted.toml",
        picture="capture/fit.npz",
    log:
        "logs/capture.log",
    params:
        **step(
            "silicon.capture:study",
            capture=lambda wildcards: config["capture"],
            models=config["models"],
            seed=config["seed"],
            **FILES,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule build:
    """Gate one bundled masked build under every model."""
    output:
        result="builds/{number}.json",
    log:
        "logs/builds/{number}.log",
    params:
        **step(
            "silicon.builds:verdicts",
            target=lambda wildcards: BUILDS[int(wildcards.number)],
            models=config["models"],
            traces=config["builds"]["traces"],
            seed=config["seed"],
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule report:
    input:
        cases=expand(rules.case.output.result, name=CASES),
        captures=[rules.capture.output.result] if config["capture"] else [],
        pictures=[rules.capture.output.picture] if config["capture"] else [],
        builds=expand(rules.build.output.result, number=range(len(BUILDS))),
    output:
        **REPORT,
    log:
        "logs/report.log",
    params:
        **step("silicon.report:report", notes=config["notes"]),
    conda:
        PROGRAMS
    shell:
        STEP
