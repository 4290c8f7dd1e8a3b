# shellcheck shell=bash
_wavebreak() {
    local word=$2 previous=$3 words="" files=yes
    # Bash makes the = of --gpu=sim a word of its own.
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $word == = ]] && word=""
    case $previous:$word:${COMP_WORDS[1]} in
        --gpu:*) words="auto sim amd nvidia none" files="" ;;
        -i:* | --interpreter:*) words="console dap mi mi2 mi3 mi4" files="" ;;
        --format:*) words="text json sarif" files="" ;;
        -p:* | --pid:* | --job:*) words=$(cd /proc && echo [0-9]*) files="" ;;
        *:-*:run) words="--core --gpu --help --seed" files="" ;;
        *:-*:doctor) words="--gpu --help --self-test" files="" ;;
        *:-*:check)
            words="--allow-no-kernels --disable --enable --format --gpu --help --nan --output --seed --suppressions
                   --write-suppressions"
            files=""
            ;;
        *:-*:*)
            words="--args -batch -batch-silent --cd --configuration --core --directory -ex --gpu --help -iex
                   --interpreter -ix -nh --no-escape-args -nx --pid --quiet -return-child-result --seed --symbols
                   --job --launcher --slurm-job --tty -tui --version -x"
            files=""
            ;;
        *) ((COMP_CWORD == 1)) && words="check doctor run" ;;
    esac
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word"; [[ -z $files ]] || compgen -f -- "$word")
}
complete -o filenames -F _wavebreak wavebreak
