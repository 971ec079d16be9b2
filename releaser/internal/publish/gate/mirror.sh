#!/bin/sh
# Answers one HTTP request, on standard input and output, from the files beside
# this script: heads/PATH holds the response's head and bodies/PATH its body.
# Anything else is "not found", which sends containerd on to the real registry.
cd "${0%/*}" || exit
read -r method target _
while read -r header && [ "${#header}" -gt 1 ]; do :; done
path=${target%%\?*}
case $path in */../*) path=/ ;; esac
if [ ! -f "heads/$path" ]; then
  printf 'HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n'
  exit
fi
cat "heads/$path"
[ "$method" = HEAD ] || exec cat "bodies/$path"
