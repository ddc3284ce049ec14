# Gives a process its input. Each line is an order, and is answered once it has been carried out.

main() {
    cd "$ours/runs/$id" || return
    read -r process < pid
    say ready
    while read -r order one other; do
        case $order in
            data) feed "$one" "$other" ;;
            size) stty rows "$one" cols "$other" < "/proc/$process/fd/0" || : ;;
            end) kill -s KILL "$(cat holder)" || : ;;
        esac
        say ready
    done
}

# feed NAME LENGTH: a piece comes again if its answer was lost, and is then known by its name.
feed() {
    receive "$2" "piece.$$"
    { read -r last < fed; } 2> /dev/null || last=
    if [ "$last" != "$1" ]; then
        echo "$1" > fed
        cat "piece.$$" 1<> in.pipe
    fi
    rm "piece.$$"
}
