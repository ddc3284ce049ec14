# Reads a count and as many lines, and makes them the arguments. `printf %b` restores what is not plain text.
read -r _count
set --
while [ "$_count" -gt 0 ] && IFS= read -r _word; do
    case $_word in *\\*) _word=$(printf '%bx' "$_word") && _word=${_word%x} ;; esac
    set -- "$@" "$_word"
    _count=$((_count - 1))
done
# If the connection was cut, nothing is to be done by halves.
[ "$_count" = 0 ] || exit 1
