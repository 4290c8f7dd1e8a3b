#compdef wavebreak
local -a common=(
    '--gpu=[the GPU to use]:choice:(auto sim amd nvidia none)'
    '--seed=[shuffle the order of simulated waves]:number:'
    '--help[list the options]'
)
case $words[2] in
    run | check)
        local -a own=('--core=-[leave a core file if a kernel faults or host code crashes]:file:_files')
        [[ $words[2] == check ]] && own=('--allow-no-kernels[accept a run with no kernel]' '--enable=-[look for these too]:kinds:' '--disable=-[do not look for these]:kinds:' '*--suppressions=-[leave out what it matches]:file:_files' '--write-suppressions=-[to match the reports]:file:_files' '--nan[report the first NaN]' '--format=-[of the report]:format:(text json sarif)' '--output=-[for the report]:file:_files')
        shift words
        ((CURRENT--))
        _arguments -S $common $own '*::program:_normal'
        ;;
    doctor)
        shift words
        ((CURRENT--))
        _arguments $common[1] $common[3] '--self-test[test debugging on this GPU]'
        ;;
    *)
        _arguments -S $common \
            '--args[the program and its arguments]:*::program:_normal' \
            '--no-escape-args[the same, but the shell expands them again]:*::program:_normal' \
            '-batch[exit after the commands]' '-batch-silent[the same, printing only errors]' \
            '-return-child-result[exit as the program does]' \
            '*-ex[run a command]:command:' '*-iex[run a command before the program is loaded]:command:' \
            '*-x[run the commands in a file]:file:_files' '*-ix[the same, before the program is loaded]:file:_files' \
            {-c,--core=}'[open a core file]:core:_files' \
            {-s,--symbols=}'[take the symbols from this file]:file:_files' \
            {-p,--pid=}'[attach to a process]:process:_pids' \
            '--launcher=[debug every rank that this command starts]:command:' \
            '*--job=[attach to the ranks of a launcher]:process:_pids' \
            '--slurm-job=[attach to the ranks of a Slurm job]:id:' \
            {-i,--interpreter=}'[the interface to speak]:name:(console dap mi mi2 mi3 mi4)' \
            '*'{-d,--directory=}'[also look for sources there]:directory:_files -/' \
            '--cd=[work there]:directory:_files -/' \
            {-t,--tty=}'[give the program this terminal]:device:_files' \
            '-tui[start in the full-screen interface]' \
            '-nx[read no init file]' '-nh[skip the init file in your home]' {-q,--quiet}'[no greeting]' \
            '--version' '--configuration' \
            '1:program: _alternative "commands:command:(check doctor run)" "files:file:_files"' \
            '*:file:_files'
        ;;
esac
