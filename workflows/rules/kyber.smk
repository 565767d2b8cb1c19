"""The tables and figures of Garai's thesis on Kyber768, and further tests on ML-KEM-768."""

SHUFFLES = ["shuffled-biased", "shuffled"]
NTT_SHUFFLES = [f"shuffled-ntt-{kind}" for kind in ("fine", "coarse-in-group", "coarse-full")]
SEED = {"seed": config["seed"]}
TRACES = config["traces"]
TRANSITION = {"model": "transition", "coefficients": None}
OTHER_MODELS = ["pipeline", *config["models"].keys() & {"elmo"}]


rule cycles:
    """Estimate the cycles of Table 4.1."""
    output:
        result="cycles.json",
    log:
        "logs/cycles.log",
    params:
        **step(
            "kyber.steps:cycles",
            targets={v: f"kyber768/{v}:decaps" for v in ["plain", *SHUFFLES, "masked-shuffled"]},
            **SEED,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule noise:
    """Turn the noise ratio into one model's units."""
    output:
        result="noise/{model}.json",
    log:
        "logs/noise/{model}.log",
    params:
        **step(
            "kyber.steps:noise",
            target="kyber768/plain:decrypt",
            ratio=config["noise_ratio"],
            **SEED,
            **MODEL,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule five_functions:
    """Run the t-tests of Figures 4.1 to 4.16."""
    input:
        noise_file=rules.noise.output.result,
    output:
        result="thesis/{variant}/{model}.json",
    log:
        "logs/thesis/{variant}/{model}.log",
    params:
        **step(
            "kyber.steps:five_functions",
            target="kyber768/{variant}:decaps-whole-key",
            traces=TRACES["thesis"],
            every=config["every"],
            **SEED,
            **MODEL,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule bias:
    """Test the decoder's first bit under several fixed keys."""
    input:
        noise_file=rules.noise.output.result,
    output:
        result="bias/{variant}/{model}.json",
    log:
        "logs/bias/{variant}/{model}.log",
    params:
        **step(
            "kyber.steps:decoder_by_key",
            target="kyber768/{variant}:decrypt",
            traces=TRACES["thesis"],
            keys=config["keys"],
            **SEED,
            **MODEL,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


rule ntt:
    """Test the inverse NTT of decryption."""
    input:
        noise_file=rules.noise.output.result,
        parts=shards_in("shards/ntt/{variant}/{model}/{shard}"),
    output:
        result="ntt/{variant}/{model}.json",
    log:
        "logs/ntt/{variant}/{model}.log",
    params:
        **step(
            "kyber.steps:assess",
            target="mlkem768/{variant}:decrypt",
            window="poly_invntt",
            traces=TRACES["ntt"],
            **SEED,
            **MODEL,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


use rule ntt as ntt_shard with:
    output:
        result=temp(directory("shards/ntt/{variant}/{model}/{shard}")),
    log:
        "logs/shards/ntt/{variant}/{model}/{shard}.log",


rule whole:
    """Test a whole decapsulation in one input class."""
    input:
        parts=shards_in("shards/whole/{variant}/{operation}/{shard}"),
    output:
        result="whole/{variant}/{operation}.json",
    log:
        "logs/whole/{variant}/{operation}.log",
    params:
        **step(
            "kyber.steps:assess",
            target="mlkem768/{variant}:{operation}",
            traces=TRACES["whole"],
            **SEED,
            **TRANSITION,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


use rule whole as whole_shard with:
    output:
        result=temp(directory("shards/whole/{variant}/{operation}/{shard}")),
    log:
        "logs/shards/whole/{variant}/{operation}/{shard}.log",


rule second_order:
    """Test pairs of samples in a masked decoder."""
    input:
        parts=shards_in("shards/second-order/{variant}/{shard}"),
    output:
        result="second-order/{variant}/transition.json",
    log:
        "logs/second-order/{variant}.log",
    params:
        **step(
            "kyber.steps:assess",
            target="mlkem768/{variant}:decrypt",
            window="poly_tomsg",
            traces=TRACES["second_order"],
            distance=config["distance"],
            **SEED,
            **TRANSITION,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


use rule second_order as second_order_shard with:
    output:
        result=temp(directory("shards/second-order/{variant}/{shard}")),
    log:
        "logs/shards/second-order/{variant}/{shard}.log",


rule other_model:
    """Test a masked decapsulation under a further model."""
    input:
        parts=shards_in("shards/other-models/{variant}/{model}/{shard}"),
    output:
        result="other-models/{variant}/{model}.json",
    log:
        "logs/other-models/{variant}/{model}.log",
    params:
        **step(
            "kyber.steps:assess",
            target="mlkem768/{variant}:decaps",
            traces=TRACES["other_models"],
            model="{model}",
            coefficients=MODEL["coefficients"],
            **SEED,
        ),
    conda:
        PROGRAMS
    shell:
        STEP


use rule other_model as other_model_shard with:
    output:
        result=temp(directory("shards/other-models/{variant}/{model}/{shard}")),
    log:
        "logs/shards/other-models/{variant}/{model}/{shard}.log",


rule report:
    input:
        cycles=rules.cycles.output.result,
        thesis=expand(
            rules.five_functions.output, model=config["models"], variant=["plain", *SHUFFLES]
        ),
        bias=expand(rules.bias.output, model=config["models"], variant=SHUFFLES),
        ntt=expand(rules.ntt.output, model=config["models"], variant=["plain", *NTT_SHUFFLES]),
        whole=expand(rules.whole.output, variant=config["variants"], operation="decaps"),
        classes=expand(
            rules.whole.output,
            variant="masked",
            operation=[f"decaps-{name}" for name in config["classes"]],
        ),
        second_order=expand(rules.second_order.output, variant=config["masked"]),
        other_models=expand(rules.other_model.output, variant=config["masked"], model=OTHER_MODELS),
    output:
        **REPORT,
    log:
        "logs/report.log",
    params:
        **step("kyber.report:report", distance=config["distance"], notes=config["notes"]),
    conda:
        PROGRAMS
    shell:
        STEP
