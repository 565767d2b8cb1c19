"""Every other workflow, and what a paper needs of them."""

import os
import time

from leaklab._studies.paper.gathering import schemes_of, settings_by_workflow

SETTINGS = settings_by_workflow(config)
SCHEMES = schemes_of(config)
# Each workflow knows best what of it is still valid, so each is asked every time.
NOW = str(time.time())
# Under a profile each workflow submits its own jobs, and here it only waits for them.
PROFILE = os.getenv("LEAKLAB_PROFILE") or None


rule gather:
    """Run one workflow, or copy its tables from an earlier run."""
    output:
        folder=directory("gathered/{name}"),
    log:
        "logs/gathered/{name}.log",
    localrule: True
    threads: 1 if PROFILE else workflow.cores
    params:
        **step(
            "paper.gathering:gather",
            reuse=lambda wildcards: config["reuse"],
            settings=lambda wildcards: SETTINGS[wildcards.name],
            profile=PROFILE,
            cores=workflow.cores,
            asked=NOW,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule measure:
    """Assess and time one variant."""
    input:
        parts=lambda w: [] if SCHEMES[w.scheme].get("test") == "timing" else shards_in("shards/{scheme}/{variant}/{shard}")(w),
    output:
        result="variants/{scheme}/{variant}.json",
    log:
        "logs/variants/{scheme}/{variant}.log",
    params:
        **step(
            "paper.steps:measure",
            target=lambda w: SCHEMES[w.scheme]["target"].replace("{}", w.variant),
            test=lambda w: SCHEMES[w.scheme].get("test", "power"),
            window=lambda w: SCHEMES[w.scheme].get("window"),
            traces=lambda w: SCHEMES[w.scheme]["traces"],
            seed=config["seed"],
        ),
    conda:
        PROGRAMS
    shell:
        STEP


use rule measure as measure_shard with:
    output:
        result=temp(directory("shards/{scheme}/{variant}/{shard}")),
    log:
        "logs/shards/{scheme}/{variant}/{shard}.log",


rule report:
    input:
        gathered=expand(rules.gather.output, name=config["workflows"]),
        measured=[
            path
            for name, scheme in SCHEMES.items()
            for path in expand(rules.measure.output, scheme=name, variant=scheme["variants"])
        ],
    output:
        **REPORT,
    log:
        "logs/report.log",
    params:
        **step(
            "paper.report:report",
            schemes=SCHEMES,
            width=config["column_width"],
            notes=config["notes"],
        ),
    conda:
        PROGRAMS
    shell:
        STEP
