#!/bin/sh
# Runs in the guest, on CPU 0, and leaves CPU 1 to softirqs. test_interrupts.py judges what it leaves in out/.
PATH=$PWD:$PATH
export PROFD_SOCKET=/run/profd.sock

# start_profd NAME [OPTION]...
start_profd() {
	log=out/$1.log
	shift
	profd --config /dev/null --socket $PROFD_SOCKET --history-age off --cpu-budget off "$@" 2>"$log" &
	daemon=$!
	until grep -q 'Query it with' "$log"; do
		sleep 0.5
		kill -0 $daemon
	done
}

stop_profd() {
	kill "$daemon"
	wait "$daemon"
}

# dump NAME [FILTER]... Without samples, the file is empty.
dump() {
	file=out/$1.folded
	shift
	while notes=$(profctl dump --format folded "$@" 2>&1 >"$file"); do
		case $notes in *'still being read'*) ;; *) break ;; esac
	done
}

compare_with_the_kernels_account() {
	start_profd clock --event cpu-clock/cpus=1,freq=250/
	sleep 3
	dump idle
	grep ^cpu1 /proc/stat >out/stat
	# How many packets pass in a second depends on how much CPU the emulator gets.
	for _ in 1 2 3 4 5 6; do
		softirq 8
		dump by-name --comm '[softirq]'
		if awk '/net_rx_action/ { n += $NF } END { exit n < 400 }' out/by-name.folded; then break; fi
	done
	grep ^cpu1 /proc/stat >>out/stat
	dump all
	dump by-name --comm '[softirq]'
	profctl top --by process >out/top 2>&1 || true
	setpriv --reuid 1000 --regid 1000 --clear-groups \
		profctl dump --format folded >out/user.folded 2>out/user || true
}

record() {
	softirq 3600 &
	load=$!
	profctl record --frequency 499 --duration 4s --comm '[softirq]' --format folded >out/record.folded &
	recording=$!
	while kill -0 $recording 2>/dev/null; do
		profctl status --json >>out/record.status || true
		sleep 0.5
	done
	wait $recording || true
	stop_profd
	perf record -q --no-bpf-event -C 1 -g -e cpu-clock -F 499 -o all.data -- sleep 2
	kill $load
	perf script -i all.data -F pid,ip,sym >out/perf-script
	start_profd replay --replay all.data
	dump replay
	stop_profd
}

# Each program's page faults come in a burst that is shorter than the period, and then the CPU goes idle.
count_a_member() {
	start_profd group --event '{cpu-clock/cpus=1,freq=10/,page-faults/cpus=1/}'
	for _ in $(seq 40); do
		taskset -c 1 shapes faults 1000
		sleep 0.2
	done
	taskset -c 1 shapes duty 100 100000 1
	dump faults --event page-faults
	stop_profd
}

taskset -pc 0 $$
echo 2 >/sys/class/net/lo/queues/rx-0/rps_cpus
compare_with_the_kernels_account
record
count_a_member
