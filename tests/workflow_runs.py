"""A study that takes seconds, and what a run of it leaves."""

import re
from collections import Counter

import yaml

from leaklab._flows.settings import HOME

NO_SCHEMES = dict.fromkeys(yaml.safe_load((HOME / "config" / "paper.yaml").read_text())["schemes"])
SMALL = {
    "targets": {"plain": "aes128/plain:encrypt"},
    "models": ["transition"],
    "noises": [1],
    "assessment": {"traces": 300},
    "sweep": {"traces": 100, "keys": 1},
    "gate": False,
    "attacks": {"names": []},
}


def summary_of(folder):
    return (folder / "summary.csv").read_text()


def finished_rules(folder):
    log = (folder / "logs" / "snakemake.log").read_text()
    return Counter(re.findall(r"^Finished jobid: \d+ \(Rule: (?!all)(\w+)\)", log, re.M))
