# Sends what a process prints and reports, from the offsets $out, $err and $report on, and then how it ended.
# It says `level` whenever it has sent all there is. Then it pauses, for at most $longest_pause seconds.

LONGEST_PIECE=4194304

main() {
    run=$ours/runs/$id
    cd "$run" 2> /dev/null || { say end lost && return; }
    { inspect $$ && echo "$$ $birth" > follower; } || :
    identity=$$ idle=0
    while :; do
        # Asked first, so that its last words are sent too.
        find_ending
        send_news
        if [ -n "$has_sent" ]; then
            idle=0
            [ -z "$is_behind" ] || continue
        fi
        [ -z "$ending" ] || break
        [ $((idle % 20)) != 0 ] || say level
        idle=$((idle + 1))
        if [ $idle -lt 10 ]; then sleep 0.02; else sleep "$longest_pause"; fi
        # The one that came later has the connection that is alive.
        ! { read -r pid _ < follower; } 2> /dev/null || [ "$pid" = $identity ] || return 1
    done
    say end "$ending"
}

find_ending() {
    ending=
    is_alive watcher && [ ! -e code ] && return
    { read -r ending < code; } 2> /dev/null || is_alive watcher || read -r ending < code || ending=lost
    [ ! -e evicted ] || ending=evicted
} 2> /dev/null

send_news() {
    has_sent='' is_behind=''
    [ -f report ] || : > report
    # shellcheck disable=SC2046 # Each size comes before its file's name.
    set -- $(wc -c out err report)
    next_piece "$out" "$1" && send_piece out "$out" && out=$((out + length))
    next_piece "$err" "$3" && send_piece err "$err" && err=$((err + length))
    # The agent writes this file itself, and may empty it at any moment.
    [ "$5" -ge "$report" ] || { say rewind && report=0; }
    if next_piece "$report" "$5"; then
        text=$(tail -c +$((report + 1)) report | head -c $length && echo x)
        say_text report "${text%x}"
        report=$((report + length))
    fi
}

# next_piece OFFSET SIZE: sets $length, and fails if there is nothing new.
next_piece() {
    length=$(($2 - $1))
    [ $length -le $LONGEST_PIECE ] || length=$LONGEST_PIECE is_behind=1
    [ $length -gt 0 ] && has_sent=1
}

# send_piece FILE OFFSET
send_piece() {
    printf '%s %s\n' "$1" "$length"
    tail -c +$(($2 + 1)) "$1" 2> /dev/null | head -c "$length"
}
