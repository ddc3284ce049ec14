# Takes in a parcel, if one comes, and then sends home what has changed since the commit $seen.
# The arguments are the folders that the parcel has files for.

main() {
    open_depot
    [ -z "$parcel" ] || receive "$length" "$tmp/parcel"
    keep_talking
    lock
    # HOME may have outlasted the workspace. That is a loss, and no deletion of every file.
    if [ -e "$ours/ready" ] && is_blank && [ "$(git ls-files | wc -l)" = "$(git ls-files --deleted | wc -l)" ]; then
        rm "$ours/ready"
    fi
    if [ ! -e "$ours/ready" ]; then
        is_blank || { echo "$ours has been deleted, and with it the history" >&2 && return 1; }
        if [ -z "$is_first" ]; then
            fall_silent
            say blank
            return
        fi
        seed "$@"
    elif [ -n "$parcel" ] && [ ! -e "$ours/applied/$parcel" ]; then
        git index-pack --stdin < "$tmp/parcel" > /dev/null
        apply "$@"
    fi
    ended=0
    for code in "$ours"/runs/*/code; do [ ! -s "$code" ] || ended=$((ended + 1)); done
    find_processes
    look
    unlock
    fall_silent
    say state "$now"
    [ -n "$pids" ] || say still $ended
    [ ! -e "$tmp/pack" ] || say_file pack "$tmp/pack"
}

# Whether there is nothing here but mount points, or what an unfinished `seed` has left.
is_blank() {
    [ ! -e "$ours/seeding" ] || return 0
    for path in * .[!.]*; do
        [ ! -f "$path" ] && [ "$path" != .git ] || return 1
    done
}
