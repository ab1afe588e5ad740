/* The system's start-up files for shells, which give them colours, an editor and the sandbox's prompt. */
#include "common/protocol/layout.h"
#include "helpers/planner/planner.h"

#define SCRIPT_LIMIT 65536
#define READ_SCRIPT ". " SHELL_INSIDE "\n"
/* A home that has no profile gets what a distribution's would do. */
#define LOGIN                                                                                                          \
    "if [ -n \"${BASH_VERSION-}\" ]; then\n    " READ_SCRIPT                                                           \
    "    [ -e ~/.bash_profile ] || [ -e ~/.bash_login ] || [ -e ~/.profile ] || [ ! -r ~/.bashrc ] || . ~/.bashrc\n"   \
    "fi\n"
/* Fish has colours by itself. Its prompt is a function, which the user's settings may define later. */
#define FISH                                                                                                           \
    "set -q EDITOR; or set -gx EDITOR (command -s nano vim vi nvim; or echo vi)[1]\n"                                  \
    "function _sandbox_prompt --on-event fish_prompt\n"                                                                \
    "    functions -e _sandbox_prompt\n"                                                                               \
    "    functions -c fish_prompt _sandbox_own_prompt\n"                                                               \
    "    function fish_prompt\n"                                                                                       \
    "        set -l own (_sandbox_own_prompt | string collect)\n"                                                      \
    "        printf '%s[sandbox %s]%s %s' (set_color yellow) $hostname (set_color normal) $own\n"                      \
    "    end\nend\n"

/* The host's own file, which is public, and then ours. */
static void startup_file_add(Planner *planner, const char *path) {
    g_autoptr(GString) hosts = planner->image ? NULL : file_read(AT_FDCWD, path, SCRIPT_LIMIT);
    g_autofree char *text = g_strconcat(hosts ? hosts->str : "", hosts ? "\n" : "", READ_SCRIPT, NULL);
    planner_add_file(planner, path, text);
}

void shell_add(Planner *planner) {
    g_autoptr(GString) script = file_read(AT_FDCWD, DATA_FOLDER "/shell.sh", SCRIPT_LIMIT);
    planner_add_file(planner, SHELL_INSIDE, script ? script->str : "");
    planner_add_file(planner, "/etc/fish/conf.d/sandboxd.fish", FISH);
    startup_file_add(planner, BASH_SETTINGS);
    if (planner->image) {
        planner_add_file(planner, "/etc/profile.d/zz-sandboxd.sh", LOGIN);
        return;
    }
    startup_file_add(planner, "/etc/bashrc");
    /* The host's would reset PATH in a login shell, which is how many agents run their commands. */
    planner_add_file(planner, "/etc/profile",
                     "if [ -n \"${BASH-}\" ] && [ -r " BASH_SETTINGS " ]; then . " BASH_SETTINGS "; fi\n" LOGIN);
    /* Without a file of the user's, zsh would begin by asking for one. */
    for (const char *const *folder = STRV("/etc", "/etc/zsh"); *folder; folder++) {
        g_autofree char *environment = g_strconcat(*folder, "/zshenv", NULL);
        g_autofree char *settings = g_strconcat(*folder, "/zshrc", NULL);
        planner_add_file(planner, environment, "zsh-newuser-install() { :; }\n");
        planner_add_file(planner, settings, READ_SCRIPT);
    }
}
