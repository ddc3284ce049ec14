# Becomes a process of the session, once it has told strawpot its id or why it cannot.
# Arguments: flags, the folder to start in, and the command.
case $1 in *terminal*) read -r _ ;; esac
case $1 in *escaped*)
    for argument; do shift; argument=$(printf '%bx' "$argument"); set -- "$@" "${argument%x}"; done ;;
esac
# Docker Desktop shows mounted files as root's. This follows any settings that the image or the user gives git.
{ [ -O /workspace ] && [ -O /workspace/.git ]; } || case ${GIT_CONFIG_COUNT:=0} in *[!0-9]* | 0?*) ;; *)
    export "GIT_CONFIG_KEY_$GIT_CONFIG_COUNT=safe.directory" "GIT_CONFIG_VALUE_$GIT_CONFIG_COUNT=*"
    export "GIT_CONFIG_COUNT=$((GIT_CONFIG_COUNT + 1))" ;;
esac
cd "$2" 2> /dev/null || :
shift 2
case $1 in
    */*) [ -f "$1" ] && [ -x "$1" ] ;;
    *) command -v -- "$1" > /dev/null 2>&1 ;;
esac || { echo strawpot-launch:missing; exit 127; }
echo "strawpot-launch:$$"
exec "$@"
