/* A sandbox has the tools that were on PATH when it was made. An agent that came later, or lies elsewhere, is mounted.
 */
#include "cli/agent/program.h"

#include "cli/agent/host.h"
#include "cli/agent/inside.h"
#include "common/base/path.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/guest.h"
#include "common/protocol/layout.h"

#define SCRIPT_NAME "\\.(sh|bash|py|rb|pl|[cm]?js|ts)$"
#define COPY_SCRIPT "[ -e \"$1\" ] || { mkdir -p \"${1%/*}\" && cp -RL \"$0\" \"$1\"; }"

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

bool program_is_installed(const Agent *agent) {
    g_autoptr(GPtrArray) folders = host_program_folders();
    g_autoptr(GPtrArray) none = list_new();
    g_auto(Program) program = {0};
    return program_find(&program, agent_word(agent, AGENT_COMMAND), folders, none);
}

/* An image has a /usr of its own. */
static char *path_inside(GVariant *sandbox, const char *path) {
    bool moves = dict_has(sandbox, "image") && path_within_any(path, LAYOUT_SYSTEM) && !path_within(path, host_home());
    return g_strconcat(moves ? HOST_PROGRAMS : "", path, NULL);
}

/* A package of npm needs its neighbours. Of anything else only the file goes in, as credentials may lie beside it. */
static bool program_mount(const char *real, GVariant *sandbox, GError **error) {
    const char *modules = strstr(real, "/node_modules/");
    g_autofree char *inside = path_inside(sandbox, real);
    g_autofree char *path =
        g_strndup(real, modules ? (size_t)(modules - real) + strlen("/node_modules") : strlen(real));
    if (inside_test(sandbox, "-e", inside))
        return true;
    g_autoptr(GVariant) reply =
        sandbox_call(sandbox, "Mount", value_bytes(path), dict_new("automatic", value_flag(true), NULL), NULL, error);
    if (!reply)
        return error_prefix(error, "the sandbox cannot see %s: ", real);
    print_message("shared %s with '%s', read-only", path, dict_string(sandbox, "name"));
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

/* The one beside the program comes first: each version of nvm has its own node. False if it is no script. */
static bool interpreter_find(Program *interpreter, const Program *program, GPtrArray *untrusted) {
    g_autofree char *name = interpreter_name(program->real);
    g_autoptr(GPtrArray) folders = host_program_folders();
    g_ptr_array_insert(folders, 0, g_path_get_dirname(program->found));
    return name && program_find(interpreter, name, folders, untrusted);
}

/* For a sandbox on the host's root. Returns the program's path. */
static char *program_share(Launch *launch, const Program *program, GError **error) {
    g_auto(Program) interpreter = {0};
    /* A version manager's shim goes by the name that it is called with. */
    if (inside_test(launch->sandbox, "-x", program->found))
        return g_strdup(program->found);
    if (!program_mount(program->real, launch->sandbox, error))
        return NULL;
    if (!interpreter_find(&interpreter, program, launch->untrusted))
        return g_strdup(program->real);
    g_autofree char *folder = g_path_get_dirname(interpreter.real);
    g_auto(GStrv) searched = g_strsplit(launch->path->str, ":", -1);
    if (!g_strv_contains((const char *const *)searched, folder))
        g_string_prepend(g_string_prepend_c(launch->path, ':'), folder);
    return program_mount(interpreter.real, launch->sandbox, error) ? g_strdup(program->real) : NULL;
}

static bool command_is_inside(const Launch *launch, const char *command) {
    const char *const *argv = STRV(HELPER_SCRIPT("test -x \"$(command -v \"$0\")\""), command);
    g_autoptr(GString) found = inside_run(launch->sandbox, argv, NULL, NULL, NULL);
    return found != NULL;
}

/* Copies, since a mount would keep the image's own packages from being installed there. */
static void node_files_provide(GVariant *sandbox) {
    g_autoptr(GPtrArray) hints = host_hints("Programs");
    for (const char *const *pair = list_strv(hints); *pair; pair += 2) {
        g_autofree char *inside = path_inside(sandbox, pair[1]);
        if (!str_equal(pair[0], "NodeFiles") || access(pair[1], F_OK) < 0 || inside_test(sandbox, "-e", pair[1]) ||
            !program_mount(pair[1], sandbox, NULL))
            continue;
        g_autoptr(GString) output =
            inside_run(sandbox, STRV(GUEST_SUDO, HELPER_SCRIPT(COPY_SCRIPT), inside, pair[1]), NULL, NULL, NULL);
    }
}

static bool words_run(GVariant *sandbox, const char *const *words, GError **error) {
    g_autoptr(GPtrArray) argv = list_from(words);
    list_add(argv, "--version");
    g_autoptr(GString) output = inside_run(sandbox, list_strv(argv), NULL, NULL, error);
    return output != NULL;
}

/* Adds the words that run a program of the host's in an image: by itself if it can, and else with the host's libraries.
 */
static bool executable_bring(Launch *launch, const char *real, GError **error) {
    g_autofree char *inside = path_inside(launch->sandbox, real);
    const char *const *loaded =
        STRV(GUEST_HOST_LOADER, "--inhibit-cache", "--library-path", GUEST_HOST_LIBRARIES, inside);
    if (!program_mount(real, launch->sandbox, error))
        return false;
    if (str_equal(real, "/usr/bin/node"))
        node_files_provide(launch->sandbox);
    bool alone = words_run(launch->sandbox, STRV(inside), NULL);
    if (!alone && !words_run(launch->sandbox, loaded, error))
        return error_prefix(error, "%s does not run in this image, so install it there; ", real);
    g_ptr_array_extend_and_steal(launch->argv, list_from(alone ? STRV(inside) : loaded));
    return true;
}

/* The host's node is not put on PATH, where the project would find it. For any other script, the image has the shell.
 */
static bool program_bring(Launch *launch, const Program *program, GError **error) {
    g_autofree char *name = interpreter_name(program->real);
    g_auto(Program) interpreter = {0};
    if (!name)
        return executable_bring(launch, program->real, error);
    bool needs_hosts = g_str_has_suffix(name, "node") || !command_is_inside(launch, name);
    if (needs_hosts && interpreter_find(&interpreter, program, launch->untrusted) &&
        !executable_bring(launch, interpreter.real, error))
        return false;
    g_ptr_array_add(launch->argv, path_inside(launch->sandbox, program->real));
    return program_mount(program->real, launch->sandbox, error);
}

bool program_provide(Launch *launch, GError **error) {
    const char *command = agent_word(&launch->agent, AGENT_COMMAND);
    const char *install = agent_word(&launch->agent, AGENT_INSTALL);
    bool has_image = dict_has(launch->sandbox, "image");
    g_autoptr(GPtrArray) folders = host_program_folders();
    g_auto(Program) program = {0};
    bool on_host = program_find(&program, command, folders, launch->untrusted);
    /* The image, a template's Setup= or the user may have installed it there. */
    if ((has_image || !on_host) && command_is_inside(launch, command)) {
        list_add(launch->argv, command);
        return true;
    }
    if (!on_host)
        return error_set(error, ERROR_NOT_FOUND, "%s%s is not installed: there is no program '%s' on your PATH%s%s%s",
                         launch->agent.is_adapter ? "the ACP adapter for " : "", agent_title(&launch->agent), command,
                         has_image ? ", or in the sandbox's own root" : "", install ? ". To install it: " : "",
                         install ? install : "");
    if (has_image)
        return program_bring(launch, &program, error);
    char *path = program_share(launch, &program, error);
    if (path)
        g_ptr_array_add(launch->argv, path);
    return path != NULL;
}

char *program_provide_tool(Launch *launch, const char *command, GError **error) {
    g_autoptr(GPtrArray) folders = host_program_folders();
    g_autofree char *name = g_path_get_basename(command);
    g_auto(Program) program = {0};
    bool is_projects = command[0] != '/' && strpbrk(command, "/$");
    if (is_projects || command_is_inside(launch, command))
        return g_strdup(command);
    if (dict_has(launch->sandbox, "image") && command_is_inside(launch, name))
        return g_steal_pointer(&name);
    bool on_host = program_find(&program, command, folders, launch->untrusted);
    if (on_host && !dict_has(launch->sandbox, "image"))
        return program_share(launch, &program, error);
    if (on_host && path_within(program.real, host_home()))
        return program_mount(program.real, launch->sandbox, error) ? g_strdup(program.real) : NULL;
    error_format(error, ERROR_NOT_FOUND, "the sandbox has no program '%s': install it%s", command,
                 dict_has(launch->sandbox, "image") ? " there" : "");
    return NULL;
}

/* The nearest folder above a script that has installed packages; NULL if there is none below the home. */
static char *package_find(const char *script) {
    for (g_autofree char *folder = g_path_get_dirname(script);
         path_within(folder, host_home()) && !str_equal(folder, host_home()); *strrchr(folder, '/') = '\0') {
        g_autofree char *modules = g_build_filename(folder, "node_modules", NULL);
        if (g_file_test(modules, G_FILE_TEST_IS_DIR))
            return g_steal_pointer(&folder);
    }
    return NULL;
}

/* The rest of the package's folder may be another project, and stays outside. */
static bool package_mount(Launch *launch, const char *script, const char *package) {
    g_autofree char *folder = g_path_get_dirname(script);
    for (const char *const *name = STRV("node_modules", "package.json"); *name; name++) {
        g_autofree char *path = g_build_filename(package, *name, NULL);
        g_autofree char *real = host_trace(path, launch->untrusted);
        if (str_equal(real, path))
            program_mount(path, launch->sandbox, NULL);
    }
    return program_mount(str_equal(folder, package) ? script : folder, launch->sandbox, NULL);
}

bool program_provide_script(Launch *launch, const char *path) {
    g_autoptr(GPtrArray) shared = inside_list_shared(launch->sandbox);
    g_autofree char *real = host_trace(path, launch->untrusted);
    if (!path_within(path, host_home()) || path_within_any(path, list_strv(shared)))
        return inside_test(launch->sandbox, "-e", path);
    bool is_script = real && g_file_test(real, G_FILE_TEST_IS_REGULAR) &&
                     (access(real, X_OK) == 0 || g_regex_match_simple(SCRIPT_NAME, real, G_REGEX_RAW, 0));
    if (!is_script)
        return false;
    g_autofree char *package = g_str_has_suffix(path, "js") && str_equal(real, path) ? package_find(real) : NULL;
    if (package)
        return package_mount(launch, real, package);
    list_add_unique(launch->scripts, path);
    return true;
}
