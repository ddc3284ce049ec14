# Becomes a process of the session, once it has told strawpot its id or why it cannot.
# Arguments: flags, the folder to start in, and the command.
case $1 in *terminal*) read -r _ ;; esac
case $1 in *escaped*)
    for argument; do shift; argument=$(printf '%bx' "$argument"); set -- "$@" "${argument%x}"; done ;;
esac
cd "$2" 2> /dev/null || :
shift 2
case $1 in
    */*) [ -f "$1" ] && [ -x "$1" ] ;;
    *) command -v -- "$1" > /dev/null 2>&1 ;;
esac || { echo strawpot-launch:missing; exit 127; }
echo "strawpot-launch:$$"
exec "$@"
