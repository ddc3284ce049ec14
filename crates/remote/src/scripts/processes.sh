# Asking about and ending the session's processes. The first argument says what to do.

main() {
    case $1 in
        alive) ! is_running "$ours/runs/$id" || say alive ;;
        signal) signal_run "$ours/runs/$id" "$2" ;;
        list) find_processes && say_text names "$names" ;;
        stop) stop ;;
    esac
}

is_running() {
    is_alive "$1/watcher" && [ ! -e "$1/code" ]
}

# signal_run FOLDER SIGNAL: for the process's group, if it leads one.
signal_run() {
    is_running "$1" || return 0
    read -r pid < "$1/pid"
    for signal in "$2" CONT; do kill "-$signal" "-$pid" || kill "-$signal" "$pid" || :; done 2> /dev/null
}

# Five seconds lie between the two signals.
# shellcheck disable=SC2086 # They are numbers.
stop() {
    find_processes
    [ -n "$pids" ] || return 0
    { kill -s TERM $pids; kill -s CONT $pids; } 2> /dev/null || :
    read -r began _ < /proc/uptime
    while sleep 0.03 && find_processes && [ -n "$pids" ]; do
        read -r now _ < /proc/uptime
        waited=$((${now%.*} - ${began%.*}))
        [ $waited -le 5 ] || kill -s KILL $pids 2> /dev/null || :
        [ $waited -le 20 ] || { echo "these processes cannot be stopped: $names" >&2 && return 1; }
    done
}

# For when the machine is about to go. No process gets to exit 0 with half its work done, and whoever follows
# one has time to fetch what it has written.
# shellcheck disable=SC2086 # They are numbers.
evict() {
    for run in "$ours"/runs/*; do
        ! is_running "$run" || : > "$run/evicted"
    done
    find_processes
    [ -z "$pids" ] || kill -s KILL $pids 2> /dev/null || :
    for run in "$ours"/runs/*; do
        while [ -e "$run/evicted" ] && is_alive "$run/follower"; do sleep 0.1; done
    done
}
