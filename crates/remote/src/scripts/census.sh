# Telling the session's processes from the container's own and from ours.

# Sets $pids and $names. Ours have a mark in their variables.
find_processes() {
    set -- /proc/[0-9]*
    marked=" $(grep -l STRAWPOT_HELPER= /proc/[0-9]*/environ 2> /dev/null | tr '\n' ' ')"
    pids='' names=''
    for folder; do
        inspect "${folder#/proc/}" || continue
        [ "$session" != 1 ] || continue
        # A process shows no variables while it starts a program, so its session's leader speaks for it.
        # A terminal from the runtime has one of ours as its leader, though.
        leader=/proc/$session
        [ "$terminal" = 0 ] || leader=$folder
        case $marked in *" $folder/environ "* | *" $leader/environ "*) continue ;; esac
        case $name in runc:*) continue ;; esac
        pids="$pids ${folder#/proc/}" names="$names$name (pid ${folder#/proc/})
"
    done
}
