#compdef profctl
# Commands and options come from --help, so they cannot fall behind.

_profctl_units() {
	local -a options=(--plain --no-legend --state active --type service,scope,slice,socket,mount,swap)
	local -a units=(${${(f)"$(systemctl list-units $options 2>/dev/null)"}%% *})
	compadd "$@" -a units
}

_profctl_names() {
	local -a names=(${(f)"$(ps -e -o comm= 2>/dev/null)"})
	compadd "$@" -a names
}

# Sets `specs` from the help of the command in its arguments.
_profctl_options() {
	local line help action MATCH MBEGIN MEND
	local -a match mbegin mend
	specs=('(- *)'{-h,--help}'[Show the options and examples]')
	for line in ${(f)"$("$@" --help 2>/dev/null)"}; do
		[[ $line =~ '^  (-(.),|   ) --([-a-z]+)( ([[A-Z][^ a-z]+))? +(.*)' ]] || continue
		help=${match[6]//(#m)[\]:]/\\$MATCH}
		case $match[3] in
		by) action='(function line process thread image unit container user reason cpu cgroup parent)' ;;
		sort) action='(self total)' ;;
		compare) action='(rates totals)' ;;
		wait) action='(cpu throttled disk memory lock network pipe child sleep idle stopped other all)' ;;
		event) action='(wait wall)' ;;
		format) action="(${${help//,/}/ or / })" ;;
		since | until) action='(1m 10m 1h 12h 1d today yesterday)' ;;
		pid | tid) action=_pids ;;
		comm) action=_profctl_names ;;
		unit) action=_profctl_units ;;
		user) action=_users ;;
		output | socket | *-file) action=_files ;;
		state-dir) action='_files -/' ;;
		*) action=' ' ;;
		esac
		specs+=("*--$match[3]${match[5]:+=}[$help]${match[5]:+:$match[3]:$action}")
		[[ -z $match[2] ]] || specs+=("*-$match[2]${match[5]:++}[$help]${match[5]:+:$match[3]:$action}")
	done
}

local program=${(Q)words[1]} curcontext=$curcontext state state_descr line
local -a specs subcommands
local -A opt_args

_profctl_options $program
_arguments -C $specs '1: :->command' '*:: :->options' && return
if [[ $state == command ]]; then
	subcommands=(${(f)"$($program --help 2>/dev/null | sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) +/\1:/p')"})
	_describe command subcommands
elif [[ $state == options ]]; then
	_profctl_options $program $words[1]
	[[ $words[1] != record ]] || specs+=('(-)1: :_command_names -e' '*:: :_normal')
	[[ $words[1] != (top|why|dump|timeline|diff|export) ]] || specs+=('*:file:_files')
	_arguments -S $specs
fi
