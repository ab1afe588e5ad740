#include "cli/missing.h"

#include "cli/agent/host.h"
#include "cli/agent/inside.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/layout.h"

#define NAMES_LIMIT 32
#define SHELLS STRV("sh", "bash", "dash", "zsh")
/* Prints each of its arguments that is no command. */
#define PROBE "for name; do command -v -- \"$name\" >/dev/null || printf '%s\\n' \"$name\"; done"

GPtrArray *command_list_names(char **argv) {
    GPtrArray *names = list_from(STRV(argv[0]));
    g_autofree char *program = g_path_get_basename(argv[0]);
    if (!g_strv_contains(SHELLS, program) || !argv[1] || argv[1][0] != '-' || !strchr(argv[1], 'c') || !argv[2])
        return names;
    g_auto(GStrv) commands = g_strsplit_set(argv[2], ";&|(`\n", -1);
    for (char **command = commands; *command && names->len < NAMES_LIMIT; command++) {
        char *word = g_strchug(*command);
        word[strcspn(word, " \t)<>")] = '\0';
        if (*word)
            list_add_unique(names, word);
    }
    return names;
}

/* Every sandbox without an image has these. */
static bool program_is_systems(const char *found) {
    g_autofree char *real = realpath(found, NULL);
    g_auto(GStrv) folders = g_strsplit(DEFAULT_PATH, ":", -1);
    return real && path_within(real, "/usr") && path_within_any(found, (const char *const *)folders);
}

/* The folder that a program is in, and its libraries. A share that the user asks for isn't screened, so the rest of an
 * installation stays out, with its settings. */
static GPtrArray *paths_needed(const char *real) {
    if (path_within(real, "/nix/store"))
        return list_from(STRV("/nix/store"));
    g_autofree char *folder = g_path_get_dirname(real);
    g_autofree char *prefix = g_path_get_dirname(folder);
    g_autofree char *lib = g_build_filename(prefix, "lib", NULL);
    bool in_bin = g_str_has_suffix(folder, "/bin") && !share_is_unsafe(folder, host_home());
    GPtrArray *paths = list_from(STRV(share_is_unsafe(folder, host_home()) ? real : folder));
    if (in_bin && g_file_test(lib, G_FILE_TEST_IS_DIR) && !g_file_test(lib, G_FILE_TEST_IS_SYMLINK))
        list_add(paths, lib);
    return paths;
}

static void option_tell(GVariant *sandbox, const char *name, const char *found, const char *real) {
    g_autoptr(GPtrArray) needed = paths_needed(real);
    g_autoptr(GPtrArray) words = list_new();
    g_autoptr(GString) mounts = g_string_new(NULL);
    for (const char *const *path = list_strv(needed); *path; path++) {
        g_autofree char *mount =
            text_command(STRV("sandboxctl", "mount", dict_string(sandbox, "name"), "--read-only", *path));
        g_string_append_printf(mounts, "%s%s", mounts->len > 0 ? " && " : "", mount);
        list_add(words, "--read-only");
        list_add(words, *path);
    }
    g_autofree char *spelled = g_path_get_dirname(found);
    g_autofree char *on_path = realpath(spelled, NULL);
    if (on_path && !path_within_any(on_path, list_strv(needed)) && !share_is_unsafe(on_path, host_home())) {
        list_add(words, "--read-only");
        list_add(words, on_path);
    }
    g_autofree char *program = text_command(STRV(real));
    g_autofree char *options = text_command(list_strv(words));
    g_autofree char *subject =
        str_equal(name, found) ? g_strdup(name) : g_strdup_printf("%s is %s on the host, which", name, found);
    if (inside_test(sandbox, "-x", real))
        print_message("%s is not found by that name inside, but the sandbox has it as %s", name, program);
    else if (dict_flag(sandbox, "ephemeral"))
        print_message("%s is not shared; to share it, run again with %s", subject, options);
    else
        print_message("%s is not shared; to share it, run `%s`, and call it as %s", subject, mounts->str, program);
}

static void program_explain(GVariant *sandbox, const Arguments *arguments, const char *name, const char *found) {
    if (dict_has(sandbox, "image")) {
        print_message(
            "%s is on the host, but a sandbox with an image has none of the host's programs: install it inside", name);
        return;
    }
    if (path_is_snap(found)) {
        print_message("%s is a snap, and snaps cannot run in a sandbox: install it in another way", name);
        return;
    }
    g_autoptr(GPtrArray) untrusted = host_untrusted(arguments, NULL);
    g_autofree char *real = untrusted ? host_trace(found, untrusted) : NULL;
    /* A sandbox must not choose what we advise the user to share. */
    if (real)
        option_tell(sandbox, name, found, real);
    else if (inside_test(sandbox, "-x", found))
        print_message("%s is not found by that name inside, but the sandbox has it as %s", name, found);
    else
        print_message("%s is %s on the host, which a sandbox may have made; check where it leads, and share that with "
                      "--read-only",
                      name, found);
}

void missing_explain(GVariant *brief, const Arguments *arguments) {
    g_autoptr(GVariant) sandbox = arguments->command ? sandbox_call(brief, "Describe", NULL, NULL, NULL, NULL) : NULL;
    if (!sandbox || !arguments->command[0])
        return;
    g_autoptr(GPtrArray) names = command_list_names(arguments->command);
    g_autoptr(GPtrArray) probe = list_from(STRV(HELPER_SCRIPT(PROBE), "sh"));
    unsigned fixed = probe->len;
    for (const char *const *name = list_strv(names); *name; name++) {
        g_autofree char *found = g_find_program_in_path(*name);
        if (found && (dict_has(sandbox, "image") || !program_is_systems(found)))
            list_add(probe, *name);
    }
    /* The status may also be a program's own, so the sandbox is asked. */
    g_autoptr(GString) output = probe->len > fixed ? inside_run(sandbox, list_strv(probe), NULL, NULL, NULL) : NULL;
    g_auto(GStrv) absent = g_strsplit(output ? output->str : "", "\n", NAMES_LIMIT + 1);
    for (const char *const *name = list_strv(probe) + fixed; *name; name++) {
        g_autofree char *found =
            g_strv_contains((const char *const *)absent, *name) ? g_find_program_in_path(*name) : NULL;
        if (found)
            program_explain(sandbox, arguments, *name, found);
    }
}

/* If the host has it, missing_explain() has spoken already. */
static void client_explain(GVariant *sandbox) {
    g_autofree char *on_host = g_find_program_in_path("docker");
    g_autoptr(GString) absent =
        on_host ? NULL : inside_run(sandbox, STRV(HELPER_SCRIPT(PROBE), "sh", "docker"), NULL, NULL, NULL);
    if (!absent || absent->len == 0)
        return;
    if (dict_has(sandbox, "image"))
        print_message("the image has no Docker: install it inside, as with `sudo apt-get install docker.io`");
    else
        print_message("--containers uses the host's Docker programs: install the package docker.io (moby-engine on "
                      "Fedora) on the host, and then stop the sandbox");
}

void missing_engine_explain(GVariant *brief, const Arguments *arguments, int status) {
    if (status == EXIT_SUCCESS || !arguments->command || !arguments->command[0])
        return;
    g_autoptr(GPtrArray) names = command_list_names(arguments->command);
    if (!list_has(names, "docker") && !list_has(names, "docker-compose"))
        return;
    g_autoptr(GVariant) sandbox = sandbox_call(brief, "Describe", NULL, NULL, NULL, NULL);
    if (!sandbox)
        return;
    if (dict_flag(sandbox, "containers")) {
        if (status == STATUS_NOT_FOUND)
            client_explain(sandbox);
        return;
    }
    if (dict_flag(sandbox, "ephemeral"))
        print_message(
            "the sandbox has no Docker engine; for a private one, run again with --isolation vm --containers");
    else
        print_message("the sandbox has no Docker engine; for a private one, run `sandboxctl set %s --isolation vm "
                      "--containers`",
                      dict_string(sandbox, "name"));
}
