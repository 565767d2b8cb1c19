"""What the pairing schemes cost, and what they and their parts give away."""

from leaklab._studies.pairing.steps import keyed_target
from leaklab._studies.pairing.steps import timed_targets

SEED = {"seed": config["seed"]}
NOISES = [f"{noise:g}" for noise in config["noises"]]
TRACES = config["traces"]
HALVES = [
    (build, f"{'tag' if 'mac' in build else 'decaps'}_{half}_half")
    for build in config["refreshed"]
    for half in ("first", "second")
]


wildcard_constraints:
    build="[a-z]+/[a-z]+",


rule cycles:
    """Time one paper's operations on one curve."""
    output:
        result="cycles/{table}.json",
    log:
        "logs/cycles/{table}.log",
    priority: 1
    params:
        **step("pairing.steps:cycles", targets=timed_targets, **SEED),
    conda:
        PROGRAMS
    shell:
        STEP


rule refresh:
    """Read the exponent by which a KEM refreshes its shares."""
    output:
        result="refresh/{build}/{model}.json",
    log:
        "logs/refresh/{build}/{model}.log",
    params:
        **step(
            "pairing.steps:attack",
            name="single-trace",
            target="{build}:first-half",
            counts={"keys": config["keys"]},
            noise=config["noise"],
            **SEED,
            **MODEL,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule part:
    """Time a sampler, a symbol or an inversion, and read its secret from one trace."""
    output:
        result="parts/{operation}/{variant}/{model}.json",
    log:
        "logs/parts/{operation}/{variant}/{model}.log",
    params:
        **step(
            "pairing.steps:part",
            target="bn254/{variant}:{operation}",
            traces=TRACES["timing"],
            keys=config["keys"],
            noise=config["noise"],
            **SEED,
            **MODEL,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule cpa:
    """Attack the secret point over many calls."""
    output:
        result="cpa/{build}/{model}.json",
    log:
        "logs/cpa/{build}/{model}.log",
    params:
        **step(
            "pairing.steps:attack",
            name="cpa",
            target=keyed_target,
            counts={"traces": TRACES["cpa"]},
            noise=config["noise"],
            **SEED,
            **MODEL,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule horizontal:
    """Attack both shares within one call."""
    output:
        result="horizontal/{build}/{model}/noise-{noise}.json",
    log:
        "logs/horizontal/{build}/{model}/noise-{noise}.log",
    params:
        **step(
            "pairing.steps:attack",
            name="horizontal",
            target=keyed_target,
            counts={"keys": config["keys"]},
            **SEED,
            **MODEL,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule jacobi:
    """Record the Jacobi symbol of two inputs, as in the MAC paper's Figure 10."""
    output:
        result="jacobi/{model}.json",
    log:
        "logs/jacobi/{model}.log",
    params:
        **step("pairing.steps:jacobi", target="bn254/jacobi:legendre", noise=config["noise"], **SEED, **MODEL),
    conda:
        PROGRAMS
    shell:
        STEP


rule forge:
    """Read the right tag from verification."""
    output:
        result="forgery/{model}.json",
    log:
        "logs/forgery/{model}.log",
    params:
        **step(
            "pairing.steps:attack",
            name="tag",
            target="bnmac/resilient:verify",
            counts={"traces": TRACES["tag"]},
            noise=config["noise"],
            **SEED,
            **MODEL,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule assess:
    """Test one half of a call, or an unshared pairing as the control."""
    input:
        parts=shards_in("shards/{build}/{window}/{model}/{shard}"),
    output:
        result="tvla/{build}/{window}/{model}.json",
    log:
        "logs/tvla/{build}/{window}/{model}.log",
    priority: 1
    resources:
        mem_mb=4000,
    params:
        **step("pairing.steps:assess", target=keyed_target, traces=TRACES["tvla"], **SEED, **MODEL),
    conda:
        PROGRAMS
    shell:
        STEP


use rule assess as assess_shard with:
    output:
        result=temp(directory("shards/{build}/{window}/{model}/{shard}")),
    log:
        "logs/shards/{build}/{window}/{model}/{shard}.log",


rule report:
    input:
        cycles=expand(rules.cycles.output, table=["kem", *(f"mac{c}" for c in config["curves"])]),
        refreshes=expand(rules.refresh.output, model=config["models"], build=config["refreshes"]),
        parts=[
            path
            for operation, variants in config["parts"].items()
            for path in expand(
                rules.part.output, model=config["models"], operation=operation, variant=variants
            )
        ],
        cpa=expand(rules.cpa.output, model=config["models"], build=config["cpa"]),
        assessments=[
            path
            for build, window in [("begkem/unshared", "pairing"), *HALVES]
            for path in expand(rules.assess.output, model=config["models"], build=build, window=window)
        ],
        forgeries=expand(rules.forge.output, model=config["models"]),
        horizontal=[
            path
            for build in dict.fromkeys([*config["refreshed"], *config["cpa"]])
            for path in expand(
                rules.horizontal.output,
                model=config["models"],
                build=build,
                noise=NOISES if build in config["refreshed"] else f"{config['noise']:g}",
            )
        ],
        jacobi=expand(rules.jacobi.output, model=config["models"]),
    output:
        **REPORT,
    log:
        "logs/report.log",
    params:
        **step("pairing.report:report", notes=config["notes"]),
    conda:
        PROGRAMS
    shell:
        STEP
