# Every job goes to Slurm by sbatch, which needs no accounting database. The nodes must share the
# output folder, the installation and LEAKLAB_CACHE_DIR. sbatch reads SBATCH_PARTITION,
# SBATCH_ACCOUNT and SBATCH_TIMELIMIT from the environment.
executor: cluster-generic
cluster-generic-submit-cmd: >-
  sbatch --parsable --job-name=leaklab-{rule} --cpus-per-task={threads} --mem={resources.mem_mb}
  --output=logs/slurm-%j.log
cluster-generic-status-cmd: status.sh
cluster-generic-cancel-cmd: cancel.sh
jobs: 64
# A job asks for one core, and a long assessment for a quarter of these.
cores: 4
# `paper` submits its workflows' jobs from here, for this many workflows at once.
local-cores: 8
default-resources:
  mem_mb: 4000
# An assessment's sums alone may take 4,096 MiB.
set-resources:
  assess: { mem_mb: 6000 }
  shard: { mem_mb: 6000 }
latency-wait: 60
seconds-between-status-checks: 2
