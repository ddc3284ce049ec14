# What every request's script starts with. Each defines `main`, which `answer` runs.
# A reply is a row of frames: a line with a word and a length, and then so many bytes.

workspace=/workspace
ours=/home/strawpot/.strawpot-remote

# say WORD [TEXT], for ASCII
say() {
    set -- "$1" "${2-}"
    printf '%s %s\n%s' "$1" "${#2}" "$2"
}

# say_text WORD TEXT
say_text() {
    printf '%s %s\n%s' "$1" $(($(printf %s "$2" | wc -c))) "$2"
}

# say_file WORD FILE
say_file() {
    printf '%s %s\n' "$1" $(($(wc -c < "$2")))
    cat "$2"
}

# receive LENGTH FILE
receive() {
    head -c "$1" > "$2"
    [ $(($(wc -c < "$2"))) = "$1" ]
}

# inspect PID: sets name, state, session, terminal and birth. It fails for a process that has ended.
inspect() {
    { IFS= read -r name < "/proc/$1/stat"; } 2> /dev/null || return 1
    # shellcheck disable=SC2086 # The fields are numbers.
    set -- ${name##*) }
    name=${name#*(} state=$1 session=$4 terminal=$5 birth=${20}
    name=${name%)*}
    [ "$state" != Z ]
}

# is_alive FILE: whether the process lives whose id and birth are in the file.
is_alive() {
    { read -r pid born < "$1"; } 2> /dev/null && inspect "$pid" && [ "$birth" = "$born" ]
}

# For slow work: shows that the connection is alive, until `fall_silent`.
keep_talking() {
    while sleep 5 > /dev/null && say beat; do :; done 2> /dev/null < /dev/null &
    talker=$!
}

fall_silent() {
    [ -z "$talker" ] || { kill "$talker" && wait "$talker"; } 2> /dev/null || :
    talker=
}

# The arguments are NAME=VALUE for each of the script's variables, then `--`, and then those of `main`.
answer() {
    while [ "$1" != -- ]; do
        eval "${1%%=*}=\${1#*=}"
        shift
    done
    shift
    exec 3>&1
    errors=$( (set -e; talker=; main "$@") 2>&1 >&3 3>&-)
    # shellcheck disable=SC2181 # In a condition, `set -e` would do nothing.
    if [ $? = 0 ]; then say 'done'; else say_text error "$errors"; fi
    # The end of a command's output can be lost if it exits at once. The other side hangs up when it has it all.
    cat > /dev/null
}
