# What the scripts here share. Sourcing it moves to the top of the repository.
# shellcheck shell=bash disable=SC2034
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export CARGO_INCREMENTAL=0
target=${CARGO_TARGET_DIR:-target}
[[ $target == /* ]] || target=$PWD/$target
# The tests look here for the programs that these scripts provide.
provided=$target/ci
# Outside the clone, so that the next clone need not install them again.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/strawpot-ci
# The released commits, oldest first.
mapfile -t releases < .ci/releases

# in_release COMMIT COMMAND...: runs a command in a scratch copy of that commit.
#
# Cargo would take the release's crates for ours, since its hashes ignore where a workspace is. So the
# release gets a target folder of its own, which starts with a copy of our compiled dependencies.
in_release() (
    mkdir -p "$provided"
    scratch=$(mktemp -d "$provided/scratch.XXXXXX")
    trap 'rm -rf "$scratch"' EXIT
    git archive "$1" | tar -x -C "$scratch"
    mkdir -p "$scratch/target/debug"
    for part in .fingerprint build deps; do
        if [[ -d $target/debug/$part ]]; then
            cp -a "$target/debug/$part" "$scratch/target/debug"
        fi
    done
    cd "$scratch"
    # Without their fingerprints, our own crates in that copy are all built anew.
    rm -rf target/debug/.fingerprint/strawpot-*
    CARGO_TARGET_DIR=$scratch/target "${@:2}"
)
