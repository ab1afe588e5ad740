# sandboxctl itself works out the candidates.
function __sandboxctl_complete
    set -l words (commandline --tokenize --cut-at-cursor --current-process)
    set -l typed (commandline --current-token --cut-at-cursor)
    set -l program $words[1]
    set -e words[1]
    for candidate in ($program --complete $words "$typed" 2>/dev/null)
        if test "$candidate" = :files
            __fish_complete_path "$typed"
        else
            echo $candidate
        end
    end
end
complete --command sandboxctl --no-files --arguments '(__sandboxctl_complete)'
