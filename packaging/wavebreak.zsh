#compdef wavebreak
_arguments -S \
    '--args[the program and its arguments]:*::program:_normal' \
    '-batch[exit after the commands]' \
    '*-ex[run a command]:command:' \
    '*-x[run the commands in a file]:file:_files' \
    '-c[open a core file]:core:_files' \
    '-p[attach to a process]:process:_pids' \
    '--gpu=[the GPU to use]:choice:(none sim\:gfx90a amd)' \
    '--interpreter=[the interface to speak]:name:(console dap mi)' \
    '-nx[read no init file]' '-q[no greeting]' '--help' '--version' \
    '1:program:_alternative "commands:command:(doctor run)" "files:file:_files"' \
    '*:file:_files'
