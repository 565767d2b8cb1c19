"""What 2PRG, fresh re-keying and ISAP withstand, and what they cost."""

TRACES = config["traces"]
SEED = {"seed": config["seed"]}
PROFILED = {**SEED, **MODEL, "keys": config["keys"], "profiling": config["profiling"]}
STREAMS = {"aes128-ctr": "aes128-ctr/plain:encrypt", "2prg": "2prg/plain:encrypt"}
STORAGE = {"2prg": "2prg/plain:decrypt", "isap": "isap/k-128a:decrypt"}
LIMITED = {"2prg": "2prg/plain:encrypt", "isap": "isap/k-128:rekey"}
TIMED = [
    *(f"hwcrypt/2prg:{operation}" for operation in ("stream", "derive", "encrypt")),
    *(f"hwcrypt/isap:{operation}" for operation in ("stream", "rekey", "encrypt")),
    *(f"isap/k-chip:{operation}" for operation in ("rekey", "encrypt")),
    "2prg/plain:encrypt",
    "rekey/masked-shuffled:derive",
]


rule streams:
    """Attack the key of counter mode and of 2PRG with one budget."""
    output:
        result="streams/{scheme}/{model}.json",
    log:
        "logs/streams/{scheme}/{model}.log",
    params:
        **step(
            "rekeying.steps:recover_key",
            target=lambda wildcards: STREAMS[wildcards.scheme],
            traces=TRACES["streams"],
            noise=config["noise"],
            **PROFILED,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule single_trace:
    """Attack a 2-limiting design, from one trace and from repeats of it."""
    output:
        result="single-trace/{scheme}/{model}/noise-{noise}.json",
    log:
        "logs/single-trace/{scheme}/{model}/noise-{noise}.log",
    params:
        **step(
            "rekeying.steps:recover_key",
            target=lambda wildcards: LIMITED[wildcards.scheme],
            traces=TRACES["averaged"],
            **PROFILED,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule storage:
    """Have altered ciphertexts decrypted, and attack the pad."""
    output:
        result="storage/{scheme}/{model}.json",
    log:
        "logs/storage/{scheme}/{model}.log",
    params:
        **step(
            "rekeying.steps:recover_plaintext",
            target=lambda wildcards: STORAGE[wildcards.scheme],
            traces=TRACES["storage"],
            profiling=config["profiling"],
            noise=config["noise"],
            **SEED,
            **MODEL,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule multiplication:
    """Assess and attack one build of the re-keying function."""
    input:
        parts=shards_in("shards/{variant}/{model}/{shard}"),
    output:
        result="multiplication/{variant}/{model}.json",
    log:
        "logs/multiplication/{variant}/{model}.log",
    params:
        **step(
            "rekeying.steps:multiplication",
            target="rekey/{variant}:multiply",
            traces=TRACES,
            noise=config["noise"],
            **PROFILED,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


use rule multiplication as multiplication_shard with:
    output:
        result=temp(directory("shards/{variant}/{model}/{shard}")),
    log:
        "logs/shards/{variant}/{model}/{shard}.log",


rule cycles:
    """Time the accelerator and the software."""
    output:
        result="cycles.json",
    log:
        "logs/cycles.log",
    params:
        **step("rekeying.steps:cycles", targets=TIMED, **SEED),
    conda:
        PROGRAMS
    shell:
        STEP


rule report:
    input:
        streams=expand(rules.streams.output, model=config["models"], scheme=STREAMS),
        storage=expand(rules.storage.output, model=config["models"], scheme=STORAGE),
        multiplication=expand(
            rules.multiplication.output, model=config["models"], variant=config["variants"]
        ),
        single_trace=expand(
            rules.single_trace.output,
            model=config["models"],
            scheme=LIMITED,
            noise=[f"{noise:g}" for noise in config["noises"]],
        ),
        cycles=rules.cycles.output.result,
    output:
        **REPORT,
    log:
        "logs/report.log",
    params:
        **step("rekeying.report:report", notes=config["notes"]),
    conda:
        PROGRAMS
    shell:
        STEP
