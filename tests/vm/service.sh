#!/bin/sh
# Runs in the guest, beside the packages and the workloads. test_service.py judges what it leaves in out/.
units=/etc/systemd/system/profd.service.d
config=/etc/profd/profd.conf
user='setpriv --reuid 1000 --regid 1000 --clear-groups'

# How long anything takes depends on how much CPU the emulator gets.
await() {
	until "$@"; do sleep 1; done
}

# sees FUNCTION [FILTER]...
sees() {
	name=$1
	shift
	profctl top "$@" | grep -q " $name "
}

has_whole_stack() {
	profctl dump --format folded "$@" | grep -q ';__libc_start_main'
}

# dump_named NAME [FILTER]... An emulator can take longer over new names than profctl waits for them.
dump_named() {
	file=out/$1.folded
	shift
	while notes=$(profctl dump --format folded -o "$file" "$@" 2>&1) || exit; do
		case $notes in *'still being read'*) ;; *) break ;; esac
	done
}

# The emulated CPUs take turns, so the chain halves the speed of all else.
rest() {
	kill -STOP "$chain"
}

spin() {
	kill -CONT "$chain"
}

processes() {
	cat /sys/fs/cgroup/system.slice/profd.service/cgroup.procs
}

install_package() {
	echo 0 >/sys/devices/system/cpu/cpu3/online
	mkdir $units
	printf '[Service]\nCPUAffinity=0\n' >$units/confined.conf
	taskset -c 1 ./chain 900000 &
	chain=$!
	echo "$chain" >out/chain-pid
	./in-kernel bpf early wait &
	early=$!
	sleep 1
	rest

	dpkg -i first.deb
	systemctl show profd >out/started
}

reload() {
	# An emulated CPU takes many times as long over a sample.
	echo CPUBudget=off >>$config
	systemctl reload profd
	cp $config good.conf
	echo Frequency=often >>$config
	systemctl reload profd || echo failed >out/bad-reload
	cp good.conf $config
	profctl status --json >out/reloaded.json
}

look() {
	spin
	await sees chain_inner --pid "$chain" --since 3s
	sleep 3
	profctl top >out/top
	profctl dump --pid "$chain" >out/dump
	dump_named all
	profctl dump --unit job --format folded >out/unit.folded
	profctl top --by unit >out/units
	# It runs only when memory is out. Most kernel threads have work at any time, and may then be sampled.
	grep -lsx oom_reaper /proc/[0-9]*/comm | cut -d / -f 3 >out/idle-pid
	profctl dump --pid "$(cat out/idle-pid)" >out/idle 2>&1 || true
	for pid in $(processes); do
		grep -sE '^(Name|Uid|CapPrm|CapAmb):' "/proc/$pid/status" && grep -s 'core file' "/proc/$pid/limits"
	done >out/privileges || true

	profctl record --pid "$chain" --frequency 199 --duration 4s -o out/record.folded &
	recording=$!
	until profctl status | grep Record:; do sleep 0.2; kill -0 $recording; done
	processes | sed 's|.*|/proc/&/maps|' | xargs grep -ls perf_event >out/ring-holders || true
	wait $recording
	# Under emulation, the first samples can wait too long for libc to be read.
	profctl dump --pid "$chain" --since 5s --format folded >out/chain.folded
	rest
}

look_as_a_user() {
	install -d -m 700 -o 1000 /home/user
	install -m 700 -o 1000 chain /home/user/own
	$user /home/user/own 900000 &
	await sees chain_inner --pid $! --since 2s
	$user profctl dump --format folded >out/user.folded
	$user profctl record --duration 1s 2>out/user-record || true
	setpriv --reuid 1000 --groups profd profctl dump --format folded >out/member.folded
	kill $!
}

# It has a /tmp and pids of its own, and its programs are nowhere else.
run_container() {
	systemd-run -q --scope --unit "docker-c0ffee$(printf %058d 0)" \
		unshare --mount --pid --fork --mount-proc sh -ec '
		mount -t tmpfs none /tmp
		cp chain /tmp/boxed
		cp toy /tmp/jit
		/tmp/boxed 1500
		/tmp/jit churn map 600
		/tmp/jit churn map 600'
	dump_named container --container c0ffee
}

run_fleet_services() {
	systemctl show -P UnitFileState profd-serve profd-push >out/fleet-states
	systemctl start profd-serve
	curl -s -o /dev/null -w '%{http_code}' --retry 20 --retry-connrefused --retry-delay 1 \
		http://127.0.0.1:6061/metrics >out/metrics-without-token
	curl -sf --oauth2-bearer "$(cat /var/lib/profd-serve/token)" http://127.0.0.1:6061/metrics >out/metrics
	$user cat /var/lib/profd-serve/token >out/token-as-a-user 2>&1 || true
	# The other service stands in for a server, and its refusal shows that a profile was sent.
	echo 'PUSH_OPTIONS=--url http://127.0.0.1:6061 --since 1m' >>/etc/profd/fleet.conf
	systemctl start profd-push
	until journalctl -u profd-push -o cat | grep answered >out/pushed; do
		sleep 1
		systemctl is-active profd-push
	done
	cat /var/lib/profd-push/push-bookmark >out/bookmark
	systemctl show -P UID profd-serve profd-push >out/fleet-users
	systemctl stop profd-serve profd-push
	systemctl show -P Result profd-serve profd-push >out/fleet-results
}

load_kernel_code() {
	# The second module is likely to take the place of the first.
	./in-kernel module tun /dev/net/tun
	dump_named tun --comm in-kernel
	./in-kernel module loop /dev/loop-control
	./in-kernel bpf late
	./in-kernel bpf later
	kill -USR1 "$early"
	wait "$early"
	dump_named kernel --comm in-kernel
}

# comeback NAME CPU. Notes each second's samples of the chain, from the moment that the CPU is back.
comeback() {
	since=$(date +%s.%N)
	taskset -pc "$2" "$chain"
	await sees chain_inner --pid "$chain" --cpu "$2" --since "@$((${since%.*} + 1))"
	sleep 2
	echo "$since" >"out/$1.since"
	curl -sf --unix-socket /run/profd/profd.sock \
		"http://profd/v1/timeline?pid=$chain&cpu=$2&since=@${since%.*}" >"out/$1.json"
}

plug_cpus() {
	spin
	echo 1 >/sys/devices/system/cpu/cpu3/online
	comeback new-cpu 3
	echo 0 >/sys/devices/system/cpu/cpu2/online
	echo 1 >/sys/devices/system/cpu/cpu2/online
	comeback returned-cpu 2
	for round in 1 2 3; do
		sleep 3
		profctl dump --since 2s --format folded >out/plugged-$round.folded
	done
}

suspend() {
	date -d "-3 seconds" +%s >out/before-sleep
	# Its NVMe driver and QEMU's disk do not find each other again.
	case $(uname -r) in 5.10.*) return ;; esac
	sync
	echo +6 >/sys/class/rtc/rtc0/wakealarm
	echo mem >/sys/power/state
	comeback resumed 2
	await sh -c 'profctl top --since 1s | tee out/awake | grep " chain_inner "'
}

set_the_clock() {
	date -s '+1 day' >/dev/null
	sleep 2
	profctl top >out/stepped
	rest
}

lower_the_rate_limit() {
	echo 50 >/proc/sys/kernel/perf_event_max_sample_rate
	await sh -c 'profctl status | grep -q "50 Hz"'
	systemctl show profd >out/fed
	journalctl -u profd -o cat >out/first-log
}

upgrade_to_a_meaner_machine() {
	# Folded stacks count in periods, so they compare only at 99 Hz. The next stage exceeds this limit.
	echo 250 >/proc/sys/kernel/perf_event_max_sample_rate
	echo 2 >/proc/sys/kernel/kptr_restrict
	# Only one CPU, since sampling the package's scripts would double their time.
	printf 'Event=cycles/cpus=2/\nStackSize=8K\nRingSize=8M\n' >>$config
	printf '[Service]\nWatchdogSec=15s\nLimitMEMLOCK=1M\n' >$units/confined.conf
	taskset -c 0 dpkg -i second.deb
	taskset -c 2 cat /dev/zero >/dev/null &
	await has_whole_stack --pid $!
	sleep 2
	profctl status --json >out/upgraded.json
	dump_named hidden --since 5s
	kill $!
	await profctl dump --since 1h --comm in-kernel --format folded -o out/stored-kernel.folded
	profctl top --since "@$(cat out/before-sleep)" >out/past
	journalctl -o cat "_SYSTEMD_INVOCATION_ID=$(systemctl show -P InvocationID profd)" >out/second-log
}

# The kernel throttles an event that fires more often than its limit in one tick.
throttle() {
	cp $config good.conf
	echo 'Event=task-clock/period=1000000,cpus=2/' >>$config
	systemctl reload profd
	spin
	sleep 2
	rest
	profctl status --json >out/throttled.json
	cp good.conf $config
	systemctl reload profd
}

replay_a_recording() {
	spin
	perf record -q --no-bpf-event -a -g -e cpu-clock -F 49 -o all.data -- sleep 1
	kill "$chain"
	perf script -i all.data -G -F pid >out/perf-pids
	profd --replay all.data --socket /run/replay.sock &
	until profctl --socket /run/replay.sock dump -o out/replay.folded; do sleep 0.5; kill -0 $!; done
	kill $!
}

freeze() {
	kill -STOP "$(systemctl show -P MainPID profd)"
	replay_a_recording
	systemd-analyze security profd >out/security
	until [ "$(systemctl show -P NRestarts profd)" = 1 ] && profctl status; do sleep 1; done
}

stop_and_activate() {
	systemctl stop profd
	systemctl show profd >out/stopped
	ls /run/profd >out/run
	# As a profd that ran as root leaves it.
	chown -R 0:0 /var/lib/profd
	# On a slow disk, the first answer can come before the store is open.
	await profctl dump --since 1h --comm in-kernel --format folded -o out/activated-kernel.folded
	journalctl -u profd -o json >out/journal
}

# The guest has neither sudo nor sysctl.
follow_the_advice_on_kernel_stacks() {
	systemctl stop profd.socket profd
	echo 2 >/proc/sys/kernel/perf_event_max_stack
	systemctl start profd
	taskset -c 2 cat /dev/zero >/dev/null &
	sleep 3
	profctl explain --pid $! >out/advice
	kill $!
	sed -n '/max_stack=/,/systemctl start/p' out/advice |
		sed 's/sudo //; s|sysctl -p|/lib/systemd/systemd-sysctl|' | sh -e
	cat /proc/sys/kernel/perf_event_max_stack >out/max-stack
	systemctl show -P ActiveState profd.socket profd >out/after-advice
	rm /etc/sysctl.d/60-profd.conf
}

remove_package() {
	systemctl start profd-serve
	dpkg -r profd
	grep -ls '^prof\(d\|ctl\)' /proc/[0-9]*/comm >out/survivors || true
	ls /var/lib/profd /etc/profd >out/removed
	rm -r $units
	dpkg -P profd
	find /etc /lib/systemd /run/profd* /usr/bin /var/lib -name 'prof[cd]*' >out/purged 2>/dev/null || true
}

for stage in install_package reload look look_as_a_user run_container run_fleet_services load_kernel_code plug_cpus \
	suspend set_the_clock lower_the_rate_limit upgrade_to_a_meaner_machine throttle freeze stop_and_activate \
	follow_the_advice_on_kernel_stacks remove_package; do
	echo "$stage $(cut -d ' ' -f 1 /proc/uptime)" >>out/stages
	$stage
done
