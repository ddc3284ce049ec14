# The parent of a process, which outlives any connection. It keeps the output, and notes the exit code.
# Arguments: the run's folder, and one of `pipes`, `input`, `terminal` and `attached`.

run=$1 mode=$2
# Handlers, because what is ignored here would be ignored in the process too.
trap : HUP INT QUIT TERM
inspect $$
echo "$$ $birth" > "$run/watcher"

count_memory_kills() {
    kills=0
    for file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
        [ ! -r $file ] || while read -r key count; do [ "$key" != oom_kill ] || kills=$count; done < $file
    done
}
count_memory_kills
kills_before=$kills

input=/dev/null holder='' copiers=''
case $mode in input | terminal)
    # Input comes in pieces. It ends when this, which only holds the pipe open, is killed.
    input=$run/in.pipe
    (trap '' HUP TERM && exec sleep 2147483647) 1<> "$input" &
    holder=$!
    echo $holder > "$run/holder"
    ;;
esac

export STRAWPOT_RUN="$run"
# shellcheck disable=SC2016 # `script` gives that to a shell.
case $mode in
    attached) /bin/sh "$run/become" ;;
    terminal)
        export STRAWPOT_SHELL="${SHELL-}"
        SHELL=/bin/sh script -qefc 'exec /bin/sh "$STRAWPOT_RUN/become"' /dev/null < "$input" >> "$run/out"
        ;;
    *)
        # Through pipes, since `> /dev/stderr` would empty a file.
        for stream in out err; do
            (trap '' HUP TERM && exec cat < "$run/$stream.pipe" >> "$run/$stream") &
            copiers="$copiers $!"
        done
        (exec setsid /bin/sh "$run/become" < "$input" > "$run/out.pipe" 2> "$run/err.pipe")
        ;;
esac
code=$?

[ -z "$holder" ] || kill -s KILL "$holder"
# A server that it has left may hold the pipes. A copier that sleeps has emptied its own.
for copier in $copiers; do
    tries=0
    while [ $tries -lt 500 ] && inspect "$copier" && { [ "$state" != S ] || [ "$name" != cat ]; }; do
        tries=$((tries + 1))
        sleep 0.01
    done
done
count_memory_kills
[ "$kills" = "$kills_before" ] || [ $code = 0 ] || code="$code memory"
echo "$code" > "$run/code"
