# Starts a process, and says how that went. All about it is in the folder $ours/runs/$id.
# The command and its variables may hold secrets, so they pass through a pipe and touch no disk.

main() {
    run=$ours/runs/$id
    mkdir -p "$ours/runs"
    # If it is there, an earlier try has lost its connection, and does the rest by itself.
    [ -d "$run" ] || start
    tries=0
    until { read -r outcome < "$run/started"; } 2> /dev/null; do
        tries=$((tries + 1))
        [ $tries -lt 2000 ] && [ ! -e "$run/code" ] || [ -e "$run/started" ] || { cat "$run/trouble" >&2 && return 1; }
        sleep 0.01
    done
    # Both ends are open by now, and a search through HOME must not read from them.
    rm -f "$run/command" "$run/out.pipe" "$run/err.pipe"
    say "$outcome"
}

start() {
    mkdir "$run"
    printf %s "$watch" > "$run/watch"
    printf %s "$become" > "$run/become"
    for file in out err report trouble; do : > "$run/$file"; done
    mkfifo "$run/command" "$run/out.pipe" "$run/err.pipe"
    [ "$mode" = pipes ] || mkfifo "$run/in.pipe"
    if [ "$mode" = terminal ] && ! script --version 2> /dev/null | grep -q util-linux; then
        # Only the container's runtime can give it a terminal, and the other side has to ask for that.
        say attach
    else
        # The second setsid leads a group, and so forks. After `&` the process could not be interrupted.
        setsid setsid /bin/sh "$run/watch" "$run" "$mode" < /dev/null > /dev/null 2>> "$run/trouble"
    fi
    printf %s "$command" > "$run/command"
}
