# Makes a folder with the client, prints its path, and then prints the id of each client that knocks.
# It cleans up once its input ends. Arguments: the folder, which may be relative to HOME, and the client's text.
case $1 in /*) ;; *) cd || exit ;; esac
umask 077
mkdir -p "$1" && cd "$1" && mkfifo door && printf %s "$2" > server && chmod +x server || exit
exec 3<> door
printf '%s\0' "$PWD"
cat <&3 &
read -r _
kill $!
# Frees whoever still waits for the other end of a pipe, and gives each side a moment to remove its own.
tries=0
while set -- ./*.in ./*.out && { [ -p "$1" ] || [ -p "$2" ]; } && [ $((tries += 1)) -le 10 ]; do
    for pipe; do [ -p "$pipe" ] && true <> "$pipe"; done
    sleep 0.05
done
rm -rf "$PWD"
