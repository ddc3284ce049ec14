# Recording the workspace as the commit $now, and packing what is new in it. mirror/state.rs says what it holds.
# shellcheck disable=SC2016 # Those scripts are for `each`.

look() {
    export base caches marks volumes
    : > "$tmp/notes"
    : > "$tmp/warnings"
    record_files
    record_ignored
    record_git_directory
    # An agent may have broken its repository, and its files are to come home all the same.
    their_git diff-index --cached --raw -z --no-renames --ignore-submodules=none "$base" > "$tmp/staged" 2> /dev/null || :
    their_git ls-files -t -z 2> /dev/null | tr '\0\n' '\n\001' | sed -n 's/^S //p' | tr '\n\001' '\0\n' > "$tmp/skipped"

    # shellcheck disable=SC2046 # They are ids.
    set -- $(git hash-object -w --no-filters "$tmp/notes" "$tmp/warnings" "$tmp/staged" "$tmp/skipped")
    tree=$({
        printf '040000 tree %s\t%s\n' "$files" files "$ignored" ignored "$git_files" git
        printf '100644 blob %s\t%s\n' "$1" notes "$2" warnings "$3" staged "$4" skipped
    } | git mktree)

    # The other side may be back from a crash, and name a commit that never got here.
    if ! seen_tree=$(git rev-parse --quiet --verify "$seen^{tree}"); then
        seen=$origin seen_tree=
    fi
    now=$seen
    [ "$tree" = "$seen_tree" ] || pack_news
}

# each LIST SCRIPT: runs the script for each of the NUL-ended names in the list, as $path.
each() {
    [ ! -s "$1" ] || xargs -0 /bin/sh -c "${3-}
        for path; do $2; done" sh < "$1"
}

# Keeps the warnings of a git command, since they name what it has passed over.
heeding() {
    "$@" 2>> "$tmp/warnings" || { cat "$tmp/warnings" >&2 && return 1; }
}

# record LIST [OPTION]: makes the index say of those paths what the disk does. Repositories go to $tmp/nested.
record() {
    [ -s "$1" ] || return 0
    each "$1" '
        case $path in */) printf "nested\t%s\0" "${path%/}" >&6; continue ;; esac
        if is_behind_a_link; then printf "%s\0" "$path" >&5
        elif [ -L "./$path" ] || { [ -f "./$path" ] && [ -r "./$path" ]; }; then printf "%s\0" "$path"
        elif [ -f "./$path" ] && chmod u+r "./$path" 2> /dev/null; then printf "%s\0" "$path"; printf "./%s\0" "$path" >&7
        elif [ -f "./$path" ]; then printf "unreadable\t%s\0" "$path" >&4
        else printf "%s\0" "$path" >&5; fi' '
        is_behind_a_link() {
            above=$path
            while [ "${above%/*}" != "$above" ]; do above=${above%/*}; [ ! -L "./$above" ] || return 0; done
            return 1
        }' > "$tmp/present" 4>> "$tmp/notes" 5> "$tmp/absent" 6>> "$tmp/nested" 7> "$tmp/opened"
    [ ! -s "$tmp/absent" ] || git update-index --force-remove -z --stdin < "$tmp/absent"
    code=0
    [ ! -s "$tmp/present" ] || heeding git update-index --add --remove --replace ${2:+"$2"} -z --stdin < "$tmp/present" || code=$?
    # Those were only made readable for this.
    [ ! -s "$tmp/opened" ] || xargs -0 chmod u-r < "$tmp/opened"
    return $code
}

# Sets $files to the tree of all that is tracked or not ignored.
record_files() {
    heeding git diff-files --name-only -z --ignore-submodules > "$tmp/list"
    # What the agent has added by force.
    their_git diff-index --cached --name-only -z --no-renames --ignore-submodules --diff-filter=A "$base" \
        >> "$tmp/list" 2> /dev/null || :
    record "$tmp/list"

    # git says nothing of a repository in a folder that has tracked files.
    files=$(git write-tree --missing-ok)
    git ls-tree -r -d -z "$files" > "$tmp/folders"
    note_repositories "$tmp/folders"

    : > "$tmp/nested"
    heeding git ls-files --others --exclude-standard -z > "$tmp/list"
    record "$tmp/list"
    note_repositories "$tmp/nested"
    files=$(git write-tree --missing-ok)
}

# Each entry of the list has a tab before its path, and starts with 160000 for a submodule.
note_repositories() {
    each "$1" '
        kind=${path%% *} path=${path#*"$tab"}
        if [ -e "./$path/.git" ] && [ ! -L "./$path" ]; then
            printf "repository %s\t%s\0" "$(clean_head 2> /dev/null)" "$path"
        elif [ "$kind" != 160000 ]; then :
        elif [ ! -d "./$path" ] || [ -L "./$path" ]; then git update-index --force-remove -- "$path"
        elif [ -n "$(ls -A "./$path")" ]; then printf "repository \t%s\0" "$path"; fi' '
        tab=$(printf "\t")
        # Prints HEAD, if the repository has nothing that exists only here.
        clean_head() {
            recorded=$(git rev-parse --quiet --verify "$base:$path")
            cd "./$path" && export GIT_DIR=.git GIT_WORK_TREE=. || return
            changes=$(git -c core.fsmonitor=false status --porcelain --untracked-files=all) || return
            commits=$(git rev-list -n 1 --ignore-missing HEAD --branches refs/stash --not --remotes $recorded) || return
            [ -n "$changes$commits" ] || git rev-parse --verify HEAD
        }' >> "$tmp/notes"
}

# Sets $ignored to the tree of the ignored files that are to come home.
record_ignored() {
    heeding git ls-files --others --ignored --exclude-standard --directory -z > "$tmp/list"
    tr '\0\n' '\n\001' < "$tmp/list" | outermost | tr '\n\001' '\0\n' > "$tmp/tops"
    each "$tmp/tops" 'walk "${path%/}"' '
        is_cache() {
            case " $caches " in *" ${1##*/} "*) return 0 ;; esac
            for mark in $marks; do [ ! -e "./$1/$mark" ] || return 0; done
            return 1
        }
        walk() {
            for path; do
                case $volumes in *"//$path//"*) continue ;; esac
                if [ "${path##*/}" = .git ] && [ -e "./$path" ]; then printf "ignored-repository\t%s\0" "${path%/*}" >&4
                elif [ -L "./$path" ] || [ -f "./$path" ]; then printf "%s\0" "$path"
                elif [ ! -d "./$path" ]; then :
                elif is_cache "$path"; then printf "cache\t%s\0" "$path" >&4
                elif [ ! -r "./$path" ] || [ ! -x "./$path" ]; then printf "unreadable\t%s\0" "$path" >&4
                else walk "$path"/* "$path"/.[!.]* "$path"/..?*; fi
            done
        }' > "$tmp/ignored" 4>> "$tmp/notes"

    # One index only tells what is new, and stores no content. The other has what travels.
    if [ -s "$tmp/ignored" ] || [ -e "$ours/git/all.index" ]; then
        with_index all record_anew "$tmp/ignored" --info-only
        with_index all list_new_ignored > "$tmp/new"
        if is_too_much "$tmp/new"; then
            tr '\0' '\n' < "$tmp/new" | head -n 20 | sed "s/^/too-much$(printf '\t')/" | tr '\n' '\0' >> "$tmp/notes"
        else
            # Without its rule, the other side would not ignore a file. And it must learn when one that it sent is deleted.
            with_index all git ls-files -z -- ':(glob)**/.gitignore' ${is_first:+.} >> "$tmp/new"
            with_index new record_anew "$tmp/new"
        fi
    fi
    ignored=$(with_index new git write-tree)
}

# Of a folder whose own .gitignore hides it all, git also lists what is inside.
outermost() {
    folder=/
    while IFS= read -r path; do
        case $path in "$folder"*) continue ;; */) folder=$path ;; esac
        printf '%s\n' "$path"
    done
}

# As `record`, and for what the index has already.
record_anew() {
    git ls-files -z | cat "$1" - > "$tmp/list"
    record "$tmp/list" "${2-}"
}

list_new_ignored() {
    [ -z "$ends_setup" ] || git write-tree --missing-ok > "$ours/provided"
    { read -r provided < "$ours/provided"; } 2> /dev/null || provided=$(git mktree < /dev/null)
    git diff-index --cached --name-only -z --no-renames --diff-filter=AMT "$provided"
}

is_too_much() {
    [ -s "$1" ] || return 1
    [ $(($(tr -cd '\0' < "$1" | wc -c))) -le "$max_files" ] || return 0
    each "$1" '[ -L "./$path" ] || printf "./%s\0" "$path"' > "$tmp/regular"
    [ $(($(xargs -0 cat < "$tmp/regular" 2> /dev/null | head -c $((max_bytes + 1)) | wc -c))) -gt "$max_bytes" ]
}

# Sets $git_files to the tree of the refs, the reflogs and whatever else git or a tool keeps there.
record_git_directory() {
    git_files=$(git mktree < /dev/null)
    [ -d .git ] || return 0
    [ ! -e .git/shallow ] || cp .git/shallow "$ours/git/"
    git_files=$(
        set -ef
        cd .git
        export GIT_WORK_TREE="$PWD" GIT_INDEX_FILE="$ours/git/git.index"
        set --
        for name in $staying; do set -- "$@" "--exclude=/$name"; done
        git ls-files -z --others "$@" '--exclude=*.lock' '--exclude=/sharedindex.*' '--exclude=/worktrees/*/index' > "$tmp/list"
        git diff-files --name-only -z >> "$tmp/list"
        record "$tmp/list"
        git write-tree
    )
}

# named_in TREE: the objects that its refs and reflogs name, and that exist.
named_in() {
    # shellcheck disable=SC2086 # They are patterns for git.
    (set -f && git grep -h -o -E '[0-9a-f]{40,64}' "$1" -- $naming_files 2> /dev/null) |
        git cat-file --batch-check='%(objectname)' | sed '/ /d'
}

# With the known commits as its parents, the pack has only differences from them.
pack_news() {
    export GIT_AUTHOR_NAME=strawpot GIT_AUTHOR_EMAIL=strawpot GIT_COMMITTER_NAME=strawpot GIT_COMMITTER_EMAIL=strawpot
    now=$(git commit-tree -p "$seen" ${parcel:+-p "$parcel"} "$tree" < /dev/null)
    export GIT_ALTERNATE_OBJECT_DIRECTORIES="$workspace/.git/objects"
    {
        echo "$now"
        named_in "$git_files"
        { named_in "$seen:git" && named_in "$parcel:put/0" && printf '%s\n' "$seen" "$base" ${parcel:+"$parcel"}; } | sed 's/^/^/'
    } > "$tmp/revisions"
    git -c pack.compression=6 pack-objects --quiet --revs --thin --delta-base-offset --missing=allow-any --stdout \
        < "$tmp/revisions" > "$tmp/pack"
}
