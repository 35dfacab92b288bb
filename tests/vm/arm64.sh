#!/bin/sh
# Runs in the arm64 guest, in /out. test_arm64.py writes /commands, and judges what is left here.
cgroup=/sys/fs/cgroup/workloads
# The kernel gives new cgroups its perf_event controller only once some other has been enabled.
echo +pids >/sys/fs/cgroup/cgroup.subtree_control
mkdir $cgroup
export PROFD_SOCKET=/run/profd.sock

profd --config /dev/null --socket $PROFD_SOCKET --state-dir /tmp/state --cgroup $cgroup \
	--event '{cycles,instructions}' --frequency 299 --ring-size 32M --cpu-budget off --wait-frequency off \
	2>daemon.log &
daemon=$!
until grep -q 'Query it with' daemon.log; do
	sleep 1
	kill -0 $daemon
done

# The one CPU is so slow that profd keeps up only if it comes first.
# shellcheck disable=SC2016 # the inner shell expands these
sh -ec 'echo $$ >"$0" && renice -n 19 -p $$ && . /commands' $cgroup/cgroup.procs >workloads.log

profctl dump --format folded >cycles.folded
profctl dump --comm leaf --event instructions --format folded >instructions.folded
profctl dump --comm leaf --format json >cycles.json
profctl dump --comm leaf --event instructions --format json >instructions.json
profctl status --json >status.json
cat /proc/[0-9]*/status 2>/dev/null | grep -e ^Name: -e ^Seccomp: >confinement
kill $daemon
wait $daemon

# These threads are stuck before the second daemon starts.
ip link set lo up
# shellcheck disable=SC2016 # the inner shell expands these
sh -c 'echo $$ >"$0"; sleep 2000 | waits every >/ready & python3.11 -c "$1"' $cgroup/cgroup.procs '
import _thread
def charge(lock):
    open("/python-ready", "w").close()
    lock.acquire()
lock = _thread.allocate_lock()
lock.acquire()
charge(lock)' &
until [ -s /ready ] && [ -e /python-ready ]; do sleep 1; done
profd --config /dev/null --socket $PROFD_SOCKET --history-age off --cgroup $cgroup --wait-budget off 2>waits.log &
daemon=$!
until profctl top --event wait --comm python3.11 2>&1 | grep -q 'in charge'; do
	sleep 2
	kill -0 $daemon
done
sleep 3
profctl dump --event wait --since 2s --format folded >waits.folded
profctl dump --event wait --since 2s --format json >waits.json
kill $daemon
wait $daemon

for program in slot musl-slot; do
	$program key
	$program variable
done >slots
