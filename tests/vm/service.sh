#!/bin/sh
# Runs in the guest, beside the installed tree and a chain workload. test_service.py judges what it leaves in out/.
export PATH="/usr/local/bin:$PATH"
cp -r installed/* /
systemd-sysusers
systemctl daemon-reload

./chain 600000 &
chain=$!
echo $chain >out/chain-pid

./in-kernel bpf early wait &
early=$!

systemctl start profd
systemctl show profd >out/started
# How long the first files take to read depends on how much CPU the emulator gets.
until profctl top --pid $chain --since 3s | grep chain_inner; do sleep 3; done
sleep 4
profctl top >out/top
profctl dump --pid $chain >out/dump
profctl dump --format folded >out/folded
profctl dump --unit job --format folded >out/unit.folded
profctl top --by unit >out/units
profctl status --json >out/status.json
profctl dump --pid 2 2>out/idle || true
setpriv --reuid 65534 profctl top 2>out/refused || true
setpriv --reuid 65534 --groups profd profctl top >out/member

profctl record --pid $chain --frequency 199 --duration 4s -o out/record.folded &
recording=$!
until profctl status | grep Record:; do sleep 0.2; kill -0 $recording; done
sed 's|.*|/proc/&/maps|' /sys/fs/cgroup/system.slice/profd.service/cgroup.procs | xargs grep -ls perf_event >out/ring-holders || true
wait $recording
# Under emulation, the first samples can wait too long for libc to be read.
profctl dump --pid $chain --since 5s --format folded >out/chain.folded

systemctl show -P UnitFileState profd-serve profd-push >out/fleet-states
systemctl start profd-serve
curl -sf --retry 20 --retry-connrefused --retry-delay 1 http://127.0.0.1:6061/metrics >out/metrics
# The other service stands in for a server, and its refusal shows that a profile was sent.
echo 'PUSH_OPTIONS=--url http://127.0.0.1:6061 --since 1m' >>/etc/profd/fleet.conf
systemctl start profd-push
until journalctl -u profd-push -o cat | grep answered >out/pushed; do sleep 1; systemctl is-active profd-push; done
cat /var/lib/profd-push/push-bookmark >out/bookmark
systemctl show -P UID profd-serve profd-push >out/fleet-users
systemctl stop profd-serve profd-push
systemctl show -P Result profd-serve profd-push >out/fleet-results

perf record -q -a -g -e cpu-clock -F 49 -o all.data -- sleep 1
perf script -i all.data -G -F pid >out/perf-pids
profd --replay all.data --socket /run/replay.sock &
replay=$!
until profctl --socket /run/replay.sock dump -o out/replay.folded; do sleep 0.5; kill -0 $replay; done
kill $replay

# The second module is likely to take the place of the first.
./in-kernel module tun /dev/net/tun
profctl dump --comm in-kernel --format folded >out/tun.folded
./in-kernel module loop /dev/loop-control
./in-kernel bpf late
./in-kernel bpf later
kill -USR1 $early
wait $early
profctl dump --comm in-kernel --format folded >out/kernel.folded

# Only the first CPU keeps its events through a suspend.
taskset -p 1 $chain
sync
date +%s >out/before-sleep
echo +6 >/sys/class/rtc/rtc0/wakealarm
echo mem >/sys/power/state
sleep 2
profctl top --since 1s >out/awake
date -s '+1 day' >/dev/null
sleep 2
profctl top >out/stepped

systemctl stop profd
systemctl show profd >out/stopped
ls /run >out/run

# The kernel throttles an event that fires more often than this in one tick.
echo 250 >/proc/sys/kernel/perf_event_max_sample_rate
echo 2 >/proc/sys/kernel/kptr_restrict
printf 'Event=cycles\nEvent=task-clock/period=1000000/\nStackSize=1K\n' >>/etc/profd/profd.conf
mkdir /etc/systemd/system/profd.service.d
printf '[Service]\nWatchdogSec=15s\n' >/etc/systemd/system/profd.service.d/watchdog.conf
systemctl daemon-reload
systemctl start profd
sleep 3
profctl status --json >out/throttled.json
profctl dump --since 2s --format folded >out/hidden.folded
profctl dump --since 1h --comm in-kernel --format folded >out/stored-kernel.folded
profctl top --since "@$(cat out/before-sleep)" >out/past
kill $chain
sleep 13
systemctl show profd >out/fed

kill -STOP "$(systemctl show -P MainPID profd)"
until [ "$(systemctl show -P NRestarts profd)" = 1 ] && profctl status; do sleep 1; done
journalctl -u profd -o json >out/journal
