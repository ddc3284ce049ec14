# Keeping parts of HOME for the next environment, as a pack with one tree. The arguments are the paths to save.

main() {
    open_depot
    cd "$ours/.." || exit
    export GIT_DIR="$tmp/git" GIT_WORK_TREE="$PWD"
    make_depot "$GIT_DIR"
    if [ -n "$tree" ]; then
        receive "$length" "$tmp/pack"
        git index-pack --stdin < "$tmp/pack" > /dev/null
        umask 077
        git read-tree --reset -u "$tree"
        return
    fi
    keep_talking
    git --literal-pathspecs ls-files --others -z -- "$@" > "$tmp/list"
    git update-index --add -z --stdin < "$tmp/list"
    tree=$(git write-tree)
    echo "$tree" | git pack-objects --quiet --revs --stdout > "$tmp/pack"
    fall_silent
    [ -s "$tmp/list" ] || return 0
    say tree "$tree"
    say_file pack "$tmp/pack"
}
