# shellcheck shell=bash
# Commands and options come from --help, so they cannot fall behind.

# Names are chosen by other users, and compgen -W would expand them.
_profctl_offer() {
	local word
	while IFS= read -r word; do
		if [[ -n $word && $word == "$cur"* ]]; then
			printf -v word %q "$word"
			COMPREPLY+=("$word")
		fi
	done
}

_profctl_values() {
	case $1 in
	--by) printf '%s\n' function line process thread image unit container user reason cpu cgroup parent ;;
	--sort) printf '%s\n' self total ;;
	--compare) printf '%s\n' rates totals ;;
	--wait | -w) printf '%s\n' cpu throttled disk memory lock network pipe child sleep idle stopped other all ;;
	--event | -e) printf '%s\n' wait wall ;;
	--format | -f) sed -nE '/ --format /{s/.* FORMAT +//; s/, | or /\n/gp}' <<<"$help" ;;
	--since | -S | --until | -U) printf '%s\n' 1m 10m 1h 12h 1d today yesterday ;;
	--pid | -p) ps -e -o pid= | tr -d ' ' ;;
	--tid | -t) ps -eL -o tid= | tr -d ' ' ;;
	--comm) ps -e -o comm= ;;
	--unit | -u)
		systemctl list-units --plain --no-legend --state active --type service,scope,slice,socket,mount,swap |
			cut -d ' ' -f 1
		;;
	--user) compgen -u ;;
	esac 2>/dev/null
}

_profctl() {
	# shellcheck disable=SC2034 # _init_completion sets them all
	local cur prev words cword split command=() help i
	_init_completion -s || return
	help=$("$1" --help 2>/dev/null)
	for ((i = 1; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i]} == -- && ${command[*]} == record ]]; then
			_command_offset $((i + 1))
			return
		elif [[ ${#command[@]} == 0 && ${COMP_WORDS[i]} =~ ^[a-z]+$ &&
			$help == *$'\n'"  ${COMP_WORDS[i]} "* ]]; then
			command=("${COMP_WORDS[i]}")
			help=$("$1" "${command[@]}" --help 2>/dev/null)
		fi
	done

	case $prev in
	--output | -o | --socket | --*-file) _filedir ;;
	--state-dir) _filedir -d ;;
	*)
		if [[ $prev =~ ^-[-a-zA-Z]+$ ]] && grep -qE -- " $prev(, --[-a-z]+)? [[A-Z]\S+ " <<<"$help"; then
			_profctl_offer < <(_profctl_values "$prev")
		elif [[ $cur == [!-]* && ${command[*]} =~ ^(top|why|dump|timeline|diff|export)$ ]]; then
			_filedir
		elif [[ $cur == -* || ${#command[@]} != 0 ]]; then
			_profctl_offer < <(echo --help && sed -nE 's/^  (-.,|   ) (--[-a-z]+).*/\2/p' <<<"$help")
		else
			_profctl_offer < <(sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) .*/\1/p' <<<"$help")
		fi
		;;
	esac
}

complete -F _profctl profctl
