# shellcheck shell=bash
# What an interactive bash or zsh gets in a sandbox, before the user's own settings: colours, an editor, and a prompt that
# names the sandbox. It may be read more than once.
case $- in *i*) ;; *) return ;; esac
[ -z "${_sandbox_name-}" ] || return 0
_sandbox_name=${HOSTNAME:-${HOST-}}

# BusyBox and Toybox may be built without --color. Trying it would put a program in the record that nobody asked for.
_sandbox_can_colour() {
    local file box
    ! alias "$1" >/dev/null 2>&1 && file=$(command -v "$1") || return 1
    for box in {"${file%/*}",/bin,/usr/bin,/usr/local/bin}/{busybox,toybox}; do
        [[ ! $file -ef $box ]] || return 1
    done
}

if [ -z "${NO_COLOR-}" ] && [ "${TERM:-dumb}" != dumb ]; then
    _sandbox_colours=yes
    ! _sandbox_can_colour ls || alias ls='ls --color=auto'
    ! _sandbox_can_colour grep || alias grep='grep --color=auto'
fi

if [ -z "${EDITOR-}" ]; then
    for EDITOR in nano vim vi nvim ''; do
        ! command -v "$EDITOR" >/dev/null || break
    done
    [ -z "$EDITOR" ] || export EDITOR
fi

# It runs before each prompt, since the user's settings may set one, and may do so each time.
_sandbox_prompt() {
    local ended=$? mark="[sandbox $_sandbox_name]"
    case $PS1 in
    *"$mark"*) return $ended ;;
    *'\u@\h:\w\$ ' | '\s-\v\$ ' | '[\u@\h \W]\$ ') PS1="${_sandbox_colours:+\\[\\e[1;34m\\]}\\w${_sandbox_colours:+\\[\\e[m\\]}\\\$ " ;;
    '%m%# ') PS1="${_sandbox_colours:+%B%F{blue\}}%~${_sandbox_colours:+%f%b}%# " ;;
    esac
    if [ -z "${_sandbox_colours-}" ]; then
        PS1="$mark $PS1"
    elif [ -n "${ZSH_VERSION-}" ]; then
        PS1="%F{yellow}$mark%f $PS1"
    else
        PS1="\\[\\e[33m\\]$mark\\[\\e[m\\] $PS1"
    fi
    return $ended
}

if [ -n "${ZSH_VERSION-}" ]; then
    precmd_functions+=(_sandbox_prompt)
else
    # Settings that assign to PROMPT_COMMAND replace only the first element. Before bash 5.1, only that one runs.
    PROMPT_COMMAND[0]=${PROMPT_COMMAND[0]:-_sandbox_prompt}
    PROMPT_COMMAND[50]=_sandbox_prompt
fi

# What an image or a template had in the file that the user's own has replaced.
_sandbox_original=~/.sandbox/original.${ZSH_VERSION:+zsh}${BASH_VERSION:+bash}rc
# shellcheck disable=SC1090 # it exists only in a sandbox
[ ! -r "$_sandbox_original" ] || . "$_sandbox_original"
