"""What the rules of every workflow share. `docs/workflows.md` shows how they are used."""

from leaklab._flows.wiring import step

# The `shell` of a rule whose `params` come from `step`.
STEP = "{params.python:q} -P -m leaklab._flows.step {params.call:q} <<< {params.files:q} > {log:q} 2>&1"
# The `conda` of every rule.
PROGRAMS = "../envs/programs.yaml"
# The `output` of a workflow's last rule.
REPORT = {"report": "report.html", "summary": "summary.csv", "outline": "logs/report.json"}
# The arguments of a step that stand for the wildcard `model`.
MODEL = {
    "model": lambda wildcards: config["models"][wildcards.model],
    "coefficients": lambda wildcards: (
        config.get("coefficients") if wildcards.model == "elmo" else None
    ),
}


def shards_in(pattern):
    """The `parts` of a rule that has a copy for shards, which writes to `pattern`."""

    def parts(wildcards):
        count = config["shards"]
        if count == 1 or "shard" in wildcards.keys():
            return []
        return [pattern.format(**wildcards, shard=f"{index}-of-{count}") for index in range(count)]

    return parts


wildcard_constraints:
    model="[A-Za-z0-9-]+",
    shard=r"\d+-of-\d+",
