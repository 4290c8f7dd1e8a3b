#!/bin/sh
# An editor that was started from the desktop has not read the shell's profile.
PATH=$PATH:$HOME/.cargo/bin
exec wavebreak --interpreter=dap
