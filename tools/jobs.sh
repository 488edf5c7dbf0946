#!/bin/sh
# Prints how many compilers to run at once: one for each usable core, as long as each gets 1.5 GB. JOBS overrides it.
set -eu
[ -z "${JOBS-}" ] || exec echo "$JOBS"

bytes_per_job=1500000000
jobs=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)

# at_most AMOUNT AMOUNT_PER_JOB. A control group spells "no limit" as max or -1.
at_most() {
  case ${1-} in '' | *[!0-9]*) return ;; esac
  [ $(($1 / $2)) -ge "$jobs" ] || jobs=$(($1 / $2))
}

limit() { (cd /sys/fs/cgroup && cat "$@") 2>/dev/null || true; }

at_most "$(sed -n 's/^MemAvailable: *\([0-9]*\) kB/\1/p' /proc/meminfo)" $((bytes_per_job / 1024))
at_most "$(limit memory.max memory/memory.limit_in_bytes)" $bytes_per_job
# shellcheck disable=SC2046 # the quota and its period
at_most $(limit cpu.max cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us)
echo $((jobs > 0 ? jobs : 1))
