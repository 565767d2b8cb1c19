#!/bin/sh
# Each job is ID or ID;CLUSTER, as `sbatch --parsable` printed it.
for job; do
    case $job in
        *";"*) scancel --clusters="${job#*;}" "${job%%;*}" & ;;
        *) scancel "$job" & ;;
    esac
done
wait
