#!/bin/sh
# A Slurm cluster of one node, with all its files in the working directory. It is the first process
# of a PID namespace, so its end is that of all daemons and jobs.
set -eu
here=$PWD
PATH=$PATH:/usr/sbin
# getaddrinfo gives no address while 127.0.0.1 is the only one.
ip address add 127.0.0.2/8 dev lo
mkdir state spool
mungekey --create --keyfile munge.key
cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=$here/munge.socket
StateSaveLocation=$here/state
SlurmdSpoolDir=$here/spool
SlurmctldPidFile=$here/slurmctld.pid
SlurmdPidFile=$here/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=200
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
MaxArraySize=3
NodeName=localhost CPUs=4 RealMemory=2000
PartitionName=main Nodes=localhost Default=YES
PartitionName=other Nodes=localhost
END
export SLURM_CONF="$here/slurm.conf"
munged --foreground --force --key-file munge.key --socket "$here/munge.socket" \
    --pid-file munge.pid --seed-file munge.seed >munged.log 2>&1 &
until [ -S munge.socket ]; do sleep 0.02; done
slurmctld -D >slurmctld.log 2>&1 &
until grep -q 'Running as primary' slurmctld.log; do sleep 0.02; done
slurmd -D -N localhost >slurmd.log 2>&1 &
until [ "$(sinfo --noheader --partition main --format %t)" = idle ]; do sleep 0.05; done
echo ready
# Until the test closes this pipe, or dies.
read -r _ || true
