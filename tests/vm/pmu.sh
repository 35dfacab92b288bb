#!/bin/sh
# Runs in the arm64 guest, in /out. test_pmu.py judges what is left here.
export PROFD_SOCKET=/run/profd.sock
options="--config /dev/null --socket $PROFD_SOCKET --history-age off --cpu-budget off --stack-size 1K"

work() {
	awk 'BEGIN { for (i = 0; i < 150000; i++) sum += i }'
}

# sample NAME COMMAND... The command is profd, which is left running.
sample() {
	name=$1
	shift
	# shellcheck disable=SC2086 # the options are words
	"$@" $options 2>"$name.log" &
	daemon=$!
	until grep -q 'Query it with' "$name.log"; do
		sleep 1
		kill -0 $daemon
	done
	work
	profctl status >"$name.status"
}

stop() {
	kill "$daemon"
	wait "$daemon"
}

# weigh EVENT. Without samples, the file is empty.
weigh() {
	profctl dump --comm awk --event "$1" --format json >"$1.json" || true
}

sample alone profd --event instructions/period=1000000,name=alone/u
# The emulator's count for one run varies by a tenth, so this has ten.
for _ in $(seq 9); do
	work
done
weigh alone
stop

events=cpu-clock
for i in $(seq 12); do
	events="$events,instructions/period=1000000,name=counter$i/u"
done
sample multiplexed profd --event "$events"
for i in $(seq 12); do
	weigh "counter$i"
done
stop

sample starved pmu-hog profd --event '{cycles,instructions}'
stop
# shellcheck disable=SC2086
pmu-hog profd --check --event '{cycles,instructions}' $options >check

sample modes profd --event cycles/name=host/H,cycles/name=guest/G
weigh host
weigh guest
stop
