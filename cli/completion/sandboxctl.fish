# sandboxctl itself works out the candidates.
function __sandboxctl_complete
    set -l words (commandline --tokenize --cut-at-cursor --current-process)
    set -l typed (commandline --current-token --cut-at-cursor)
    set -l program $words[1]
    set -e words[1]
    set -l option ''
    if string match --quiet --regex -- '^--[a-z-]+=' "$typed"
        set -l parts (string split --max 1 = -- $typed)
        set --append words $parts[1]
        set option $parts[1]=
        set typed $parts[2]
    end
    for candidate in ($program --complete $words "$typed" 2>/dev/null)
        if test "$candidate" = :files
            printf '%s\n' $option(__fish_complete_path "$typed")
        else
            printf '%s\n' $option$candidate
        end
    end
end
complete --command sandboxctl --no-files --arguments '(__sandboxctl_complete)'
