/* A sandbox has the tools that were on PATH when it was made. An agent that came later, or lies elsewhere, is mounted.
 */
#include "cli/agent/program.h"

#include "cli/agent/host.h"
#include "cli/agent/inside.h"
#include "common/client/daemon.h"
#include "common/client/print.h"

typedef struct {
    char *found; /* in a folder that was searched */
    char *real;
} Program;

static void program_clear(Program *program) {
    g_clear_pointer(&program->found, g_free);
    g_clear_pointer(&program->real, g_free);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Program, program_clear)

/* What a sandbox could have put there doesn't count, or its link would choose what we mount. */
static bool program_find(Program *program, const char *name, GPtrArray *folders, GPtrArray *untrusted) {
    for (const char *const *folder = name[0] == '/' ? STRV("/") : list_strv(folders); *folder; folder++) {
        program->found = g_build_filename(*folder, name, NULL);
        program->real = **folder ? host_trace(program->found, untrusted) : NULL;
        if (program->real && access(program->real, X_OK) == 0 && g_file_test(program->real, G_FILE_TEST_IS_REGULAR))
            return true;
        program_clear(program);
    }
    return false;
}

/* A package of npm needs its neighbours. Of anything else only the file goes in, as credentials may lie beside it. */
static bool program_mount(const Program *program, GVariant *sandbox, GError **error) {
    const char *modules = strstr(program->real, "/node_modules/");
    g_autofree char *path = modules
                                ? g_strndup(program->real, (size_t)(modules - program->real) + strlen("/node_modules"))
                                : g_strdup(program->real);
    if (inside_test(sandbox, "-x", program->real))
        return true;
    g_autoptr(GVariant) reply =
        sandbox_call(sandbox, "Mount", value_bytes(path), dict_new("automatic", value_flag(true), NULL), NULL, error);
    if (reply)
        print_message("shared %s with '%s', read-only", path, dict_string(sandbox, "name"));
    if (!reply)
        return error_prefix(error, "the sandbox cannot see %s: ", program->found);
    return true;
}

/* The word after `#!/usr/bin/env`, or the path after `#!`. NULL if it is no script. */
static char *interpreter_name(const char *program) {
    char head[256] = {0};
    auto_fd int fd = open(program, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (read(fd, head, sizeof head - 1) < 2 || !g_str_has_prefix(head, "#!"))
        return NULL;
    head[strcspn(head, "\r\n")] = '\0';
    g_auto(GStrv) words = g_strsplit_set(head + 2, " \t", -1);
    for (char **word = words; *word; word++)
        if (**word && **word != '-' && !g_str_has_suffix(*word, "/env"))
            return g_strdup(*word);
    return NULL;
}

/* The one beside the program comes first: each version of nvm has its own node. */
static bool interpreter_provide(const Program *program, GVariant *sandbox, GPtrArray *folders, GPtrArray *untrusted,
                                GString *path, GError **error) {
    g_autofree char *name = interpreter_name(program->real);
    g_auto(Program) interpreter = {0};
    g_ptr_array_insert(folders, 0, g_path_get_dirname(program->found));
    if (!name || !program_find(&interpreter, name, folders, untrusted))
        return true;
    g_autofree char *folder = g_path_get_dirname(interpreter.real);
    g_auto(GStrv) searched = g_strsplit(path->str, ":", -1);
    if (!g_strv_contains((const char *const *)searched, folder))
        g_string_prepend(g_string_prepend_c(path, ':'), folder);
    return program_mount(&interpreter, sandbox, error);
}

/* A template's Setup=, or the user, may have installed it there. */
static char *program_find_inside(const Agent *agent, GVariant *sandbox, GError **error) {
    const char *command = agent_word(agent, AGENT_COMMAND);
    const char *install = agent_word(agent, AGENT_INSTALL);
    g_autoptr(GString) found =
        inside_run(sandbox, STRV("/bin/sh", "-c", "test -x \"$(command -v \"$0\")\"", command), NULL, NULL, NULL);
    if (found)
        return g_strdup(command);
    error_format(error, ERROR_NOT_FOUND, "%s is not installed: there is no program '%s' %s%s%s", agent_title(agent),
                 command, dict_has(sandbox, "image") ? "in the sandbox's own root" : "on your PATH",
                 install ? ". To install it: " : "", install ? install : "");
    return NULL;
}

char *program_provide(const Agent *agent, GVariant *sandbox, GPtrArray *untrusted, GString *path, GError **error) {
    g_autoptr(GPtrArray) folders = host_program_folders();
    g_auto(Program) program = {0};
    /* The host's programs need the host's libraries. */
    if (dict_has(sandbox, "image") || !program_find(&program, agent_word(agent, AGENT_COMMAND), folders, untrusted))
        return program_find_inside(agent, sandbox, error);
    /* A version manager's shim goes by the name that it is called with. */
    if (inside_test(sandbox, "-x", program.found))
        return g_steal_pointer(&program.found);
    if (program_mount(&program, sandbox, error) &&
        interpreter_provide(&program, sandbox, folders, untrusted, path, error))
        return g_steal_pointer(&program.real);
    return NULL;
}
