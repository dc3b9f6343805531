#!/bin/sh
# Records each job's CPU count per node, which Slurm's accounting omits. Requires Slurm 22.05 or later. In slurm.conf:
#   PrologSlurmctld=/etc/slurm/slurm-layout.sh
# The store must be owned by SlurmUser. This calls no Slurm command, and always exits with 0, so it cannot fail a job.
timeout 5 "${JOBMETER:-/usr/local/bin/jobmeter}" record --layout-only --store "${JOBMETER_STORE:-/var/lib/jobmeter}"
exit 0
