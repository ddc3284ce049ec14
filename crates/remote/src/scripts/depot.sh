# Our own git directory. It holds all objects that travel, and the agent's repository borrows them.

# Sets $tmp, and keeps git from obeying any config or attributes but ours.
open_depot() {
    tmp=$ours/tmp/$$ has_lock=
    trap 'fall_silent; rm -rf "$tmp"; unlock' EXIT
    trap 'exit 1' HUP PIPE TERM
    mkdir -p "$tmp"
    unset GIT_CONFIG_COUNT GIT_CONFIG_PARAMETERS GIT_INDEX_FILE
    export LC_ALL=C HOME="$ours" XDG_CONFIG_HOME="$ours" GIT_CONFIG_NOSYSTEM=1 GIT_OPTIONAL_LOCKS=0
    export GIT_DIR="$ours/git" GIT_WORK_TREE="$workspace"
    cd "$workspace" || exit
}

# make_depot FOLDER
make_depot() {
    mkdir -p "$1/objects" "$1/refs" "$1/info"
    echo 'ref: refs/heads/none' > "$1/HEAD"
    echo '* -text -filter -ident !eol !working-tree-encoding' > "$1/info/attributes"
    printf '%s\n' '[core]' 'protectNTFS = false' 'protectHFS = true' 'compression = 1' '[checkout]' 'workers = 4' > "$1/config"
    [ "$format" = sha1 ] ||
        printf '%s\n' '[core]' 'repositoryFormatVersion = 1' '[extensions]' "objectFormat = $format" >> "$1/config"
}

# Runs git in the agent's repository.
their_git() {
    GIT_DIR=$workspace/.git git -c core.fsmonitor=false -c core.hooksPath=/dev/null "$@"
}

# with_index NAME COMMAND...
with_index() {
    (export GIT_INDEX_FILE="$ours/git/$1.index" && shift && "$@")
}

# A request whose connection was cut may still be at work.
lock() {
    inspect $$
    identity="$$ $birth" misses=0
    until (set -C && echo "$identity" > "$ours/lock") 2> /dev/null; do
        if is_alive "$ours/lock"; then misses=0; else misses=$((misses + 1)); fi
        [ $misses != 3 ] || rm -f "$ours/lock"
        [ $misses -lt 6 ] || { echo "cannot write in $ours" >&2 && return 1; }
        sleep 0.1
    done
    has_lock=1
    rm -f "$ours"/git/*.lock
}

unlock() {
    [ -z "$has_lock" ] || rm -f "$ours/lock"
    has_lock=
}
