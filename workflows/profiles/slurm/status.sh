#!/bin/sh
# Prints running, success or failed for the job ID or ID;CLUSTER, and Slurm's reason for a failure.
# shellcheck disable=SC2086  # $cluster is one word or none.
id=${1%%;*}
case $1 in *";"*) cluster=--clusters=${1#*;} ;; *) cluster= ;; esac

said=$(squeue $cluster --noheader --states=all --format="%T (%r)" --jobs="$id" 2>&1)
status=$?
state=$(echo "$said" | grep -E "^[A-Z_]+( |$)" | tail -n 1)
case $status:$state:$said in
    # The queue forgets a job some minutes after its end. Only the accounts, if any, still know.
    0::* | *"Invalid job id"*)
        state=$(sacct $cluster --noheader --parsable2 --allocations --format=State --jobs="$id" \
            2>/dev/null | tail -n 1) ;;
    0:*) ;;
    # While the controller does not answer, its jobs go on.
    *) echo "$said" >&2; state=RUNNING ;;
esac

case $state in
    COMPLETED*) echo success; exit ;;
    # These would wait for ever.
    PENDING*"("Partition*Limit* | PENDING*PartitionConfig* | PENDING*PerJob* | PENDING*"("Invalid* \
        | PENDING*BadConstraints* | PENDING*NeverSatisfied* | PENDING*JobHeldAdmin* \
        | PENDING*"requeued held"* | SPECIAL_EXIT* | RESV_DEL_HOLD*) scancel $cluster "$id" >&2 ;;
    PENDING* | CONFIGURING* | RUNNING* | COMPLETING* | REQUEUE* | RESIZING* | SIGNALING* \
        | STAGE_OUT* | STOPPED* | SUSPENDED*) echo running; exit ;;
esac
echo "slurm: job $id: ${state:-Slurm no longer knows it}" >&2
echo failed
