# Writing what the commit $parcel brings. mirror/parcel.rs says what is in it.

# Makes the workspace, with the files of the commit $base.
seed() {
    : > "$ours/seeding"
    rm -rf "$ours/git" .git
    make_depot "$ours/git"
    git index-pack --stdin < "$tmp/parcel" > /dev/null
    put 0 .git
    mkdir -p .git/objects/info "$ours/applied" "$ours/../.config/git"
    echo "$ours/git/objects" > .git/objects/info/alternates
    cp .git/info/exclude "$ours/git/info/"
    # The folder may belong to root, and git then refuses it.
    [ -e "$ours/../.config/git/config" ] || printf '[safe]\n\tdirectory = *\n' > "$ours/../.config/git/config" || :

    git cat-file blob "$parcel:unseen" > "$tmp/unseen"
    plain_git read-tree "$base"
    [ ! -s "$tmp/unseen" ] || plain_git update-index --force-remove -z --stdin < "$tmp/unseen"
    plain_git -c checkout.workers=4 checkout-index --all --index --force
    # It knows each file's time and size, so that we read only those that change.
    cp .git/index "$ours/git/index"
    if [ -s "$tmp/unseen" ]; then
        plain_git read-tree --reset "$base"
        plain_git update-index --skip-worktree -z --stdin < "$tmp/unseen"
    fi

    apply "$@"
    # A build's output must not pass for newer than the sources.
    git cat-file blob "$parcel:old" > "$tmp/old"
    [ ! -s "$tmp/old" ] || xargs -0 touch -c -t 200001010000 -- < "$tmp/old"
    : > "$ours/ready"
    rm "$ours/seeding"
}

plain_git() {
    their_git -c core.sparseCheckout=false -c index.sparse=false "$@"
}

# The first folder is always .git. It comes last, since a HEAD without its files would look like a revert.
apply() {
    number=0
    for folder; do
        [ $number = 0 ] || put $number "$folder"
        number=$((number + 1))
    done
    [ ! -e "$ours/ready" ] || put 0 .git
    if staged=$(git rev-parse --quiet --verify "$parcel:staged"); then
        rm -f .git/index.lock
        their_git read-tree --reset "$staged"
        their_git update-index -q --refresh > /dev/null || :
        [ ! -e .git/info/sparse-checkout ] || their_git sparse-checkout reapply 2> /dev/null || :
    fi
    : > "$ours/applied/$parcel"
}

# put NUMBER FOLDER: git deletes and writes the files, and so follows no link.
put() {
    mkdir -p "./$2"
    (
        cd "./$2" || exit
        export GIT_WORK_TREE="$PWD" GIT_INDEX_FILE="$tmp/put.$1"
        git read-tree "$(tree_in_parcel "gone/$1")"
        git read-tree --reset -u "$(tree_in_parcel "put/$1")"
    )
    case $2 in .git | */.git) mkdir -p "./$2/refs" "./$2/objects" ;; esac
}

tree_in_parcel() {
    git rev-parse --quiet --verify "$parcel:$1" || git mktree < /dev/null
}
