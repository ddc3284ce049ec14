# Becomes the process. words.sh has read its folder, the size of its terminal, its variables, `--` and its command.

_run=$STRAWPOT_RUN _folder=$1
[ -z "${STRAWPOT_SHELL+set}" ] || SHELL=$STRAWPOT_SHELL
[ -n "${SHELL-}" ] || unset SHELL
unset STRAWPOT_HELPER STRAWPOT_RUN STRAWPOT_SHELL
[ -z "$2" ] || stty rows "${2% *}" cols "${2#* }" 2> /dev/null
shift 2
while [ "$1" != -- ]; do
    export "${1?}"
    shift
done
shift
until cd "$_folder" 2> /dev/null; do _folder=${_folder%/*}; done

case $1 in
    */*) [ -f "$1" ] && [ -x "$1" ] ;;
    *) command -v -- "$1" > /dev/null 2>&1 ;;
esac || { echo missing > "$_run/started" && exit 127; }
echo $$ > "$_run/pid"
echo running > "$_run/started"
exec "$@"
