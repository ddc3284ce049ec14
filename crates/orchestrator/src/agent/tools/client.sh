#!/bin/sh
# An MCP server on stdio. It passes everything on to the real one, which runs outside this session.
cd "${0%/*}" || exit
echo $$ 1<> door
tries=0
until [ -p $$.in ]; do
    if [ $((tries += 1)) -gt 600 ]; then
        echo "strawpot does not answer, so there are no tools for delegating." >&2
        exit 1
    fi
    sleep 0.05
done
# Some cats lock the pipe that they write to while they wait for a socket, which an agent's output may be.
exec 3<&0
while IFS= read -r line; do printf '%s\n' "$line"; done <&3 > $$.in &
cat < $$.out
kill $! 2> /dev/null
exit 0
