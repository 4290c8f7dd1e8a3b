#!/bin/sh
# An editor that was started from the desktop has not read the shell's profile.
PATH=$PATH:$HOME/.cargo/bin
if ! command -v wavebreak >/dev/null; then
    # VS Code says nothing of an adapter that ends, so its first request gets an error.
    problem='wavebreak is neither on the PATH nor in ~/.cargo/bin.'
    answer='{"seq":1,"type":"response","request_seq":1,"command":"initialize","success":false,"message":"'$problem'"}'
    read -r _
    printf 'Content-Length: %d\r\n\r\n%s' ${#answer} "$answer"
    cat >/dev/null
    exit 1
fi
exec wavebreak --interpreter=dap
