from leaklab._crosscheck.selection import select

SELECTED = select(config)


rule compare_engines:
    """Run every target on every engine. One job has them all, as Renode is slow to start."""
    output:
        result="comparisons/{core}/{compiler}.json",
    log:
        "logs/comparisons/{core}/{compiler}.log",
    params:
        **step(
            "crosscheck.steps:compare_all",
            cases=lambda wildcards: SELECTED.cases[wildcards.core, wildcards.compiler],
            core="{core}",
            compiler="{compiler}",
            engines=SELECTED.engines,
            models=list(config["models"].values()),
            coefficients=config["coefficients"],
            longest_window=config["longest_window"],
            budgets=config["budgets"],
            seed=config["seed"],
            identity=SELECTED.identity,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule report:
    """Write the matrix, and fail if any cell of it does."""
    input:
        results=expand(rules.compare_engines.output, core=config["cores"], compiler=SELECTED.compilers),
    output:
        **REPORT,
    log:
        "logs/report.log",
    params:
        **step(
            "crosscheck.report:report",
            engines=SELECTED.engines,
            models=list(config["models"]),
            notes=config["notes"] + SELECTED.notes,
        ),
    conda:
        PROGRAMS
    shell:
        STEP
