#include "cli/trail/helpers.h"

#include "cli/agent/inside.h"
#include "common/protocol/guest.h"
#include "common/protocol/layout.h"

/* How the lines begin that our scripts, and the Prepare= lines of our agent files, run. */
#define UTILITIES STRV("cat", "mkdir -p ", "mv ", "cp ", "tail -c ", "sed ", "git rev-parse ")
#define SSH_PROGRAMS STRV("ssh-keygen", "sshd", "sshd-session", "sshd-auth")
#define FILES_LOADED GUEST_HOST_LOADER " --inhibit-cache --library-path " GUEST_HOST_LIBRARIES " " GUEST_HOST_FILES " "

static const char *sudo_skip(const char *line) {
    for (const char *const *prefix = STRV(GUEST_SUDO " -- ", GUEST_SUDO " "); *prefix; prefix++)
        if (g_str_has_prefix(line, *prefix))
            return line + strlen(*prefix);
    return line;
}

bool command_is_helper(const char *line) {
    line = sudo_skip(line);
    return g_str_has_prefix(line, FILES_INSIDE " ") || g_str_has_prefix(line, HELPER_SCRIPT_LOGGED) ||
           str_equal(line, HELPER_ENV " -0");
}

bool command_is_ssh(const char *line) {
    return g_str_has_prefix(sudo_skip(line), FILES_INSIDE " sshd ");
}

static bool script_runs(const char *script, const Program *program) {
    for (const char *const *start = UTILITIES; *start; start++)
        if (g_str_has_prefix(program->line, *start) && strstr(script, *start))
            return str_equal(program->name, "cat") || g_str_has_suffix(*start, " ");
    return false;
}

bool program_is_helper(const Program *program) {
    const Program *parent = program->parent;
    if (!program->command->is_helper || !parent)
        return program->command->is_helper && program->is_first;
    const char *asked = sudo_skip(program->command->line);
    if (!parent->is_helper)
        return false;
    /* sudo runs what it was asked to, and in an image or a guest, the host's loader runs our program. */
    if (parent->is_first && asked != program->command->line)
        return str_equal(program->line, asked);
    if (str_equal(program->file, GUEST_HOST_LOADER))
        return program->replaces && g_str_has_prefix(asked, FILES_INSIDE " ") &&
               g_str_has_prefix(program->line, FILES_LOADED) &&
               str_equal(program->line + strlen(FILES_LOADED), asked + strlen(FILES_INSIDE " "));
    if (!file_is_systems(program->file) || !program->fits)
        return false;
    if (g_str_has_prefix(asked, FILES_INSIDE " "))
        return command_is_ssh(asked) && g_strv_contains(SSH_PROGRAMS, program->name);
    return parent->kind == KIND_SHELL_COMMAND && script_runs(asked, program);
}
