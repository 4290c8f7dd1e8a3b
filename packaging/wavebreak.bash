_wavebreak() {
    local word=${COMP_WORDS[COMP_CWORD]} words
    if [[ $word == -* ]]; then
        words="--args --batch --cd --command --core --directory --eval-command --gpu --help --interpreter --nx --pid
               --quiet --return-child-result --tty --version"
    elif ((COMP_CWORD == 1)); then
        words="doctor run"
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word"; [[ $word == -* ]] || compgen -f -- "$word")
}
complete -o filenames -F _wavebreak wavebreak
