# The container's main process. It idles until strawpot sends USR1, then asks every other process
# to end, and ends with the last. It uses what any sh has built in; without sleep it only spins.
trap 'kill -s TERM -- -1; kill -s CONT -- -1; while kill -s 0 -- -1; do sleep 0.02; done; exit 0' USR1
# An agent's `pkill sh` must not end the session.
trap '' HUP INT TERM
exec 2> /dev/null
while :; do read -r _ || sleep 1; done
