/* sandbox-runc: what a virtual machine's Docker engine finds as runc. It adds the sandbox's certificate authority to
 * what is about to start, and then becomes the real runc. BuildKit ignores the engine's choice of a runtime, but it
 * does search the PATH. */
#include "common/protocol/engine.h"
#include "common/protocol/layout.h"
#include "helpers/engine/authority.h"

static bool container_adapt(const char *bundle, GError **error) {
    g_autofree char *path = g_build_filename(bundle, "config.json", NULL);
    g_autoptr(json_object) config = json_load(path, error);
    g_autofree char *folder = config ? bundle_add_folder(config, bundle, error) : NULL;
    if (!folder || !authority_add_to_container(config, bundle, folder, error))
        return false;
    return json_save(path, config, error);
}

static bool process_adapt(const char *path, GError **error) {
    g_autoptr(json_object) process = json_load(path, error);
    if (!process)
        return false;
    authority_add_to_process(process);
    return json_save(path, process, error);
}

/* Returns only on failure. */
static void runc_exec(char **argv, GError **error) {
    const char *bundle = option_find(argv, "--bundle");
    const char *process = option_find(argv, "--process");
    if (bundle && !container_adapt(bundle, error))
        return;
    if (process && !process_adapt(process, error))
        return;
    setenv("PATH", DEFAULT_PATH, true);
    argv[0] = "runc";
    execvp(argv[0], argv);
    error_format_errno(error, "cannot run runc, which comes in the package of that name");
}

/* That is where the engine looks for the reason of a failure. */
static void log_append(const char *path, const char *message) {
    g_autoptr(json_object) entry = json_tokener_parse("{\"level\": \"error\"}");
    auto_fd int log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    json_object_object_add(entry, "msg", json_object_new_string(message));
    if (log >= 0)
        dprintf(log, "%s\n", json_object_to_json_string(entry));
}

int main(int argc, char **argv) {
    g_autoptr(GError) error = NULL;
    if (access(ENGINE_KEEPER, F_OK) < 0) {
        g_printerr("sandbox-runc runs only in a sandbox's virtual machine; see sandboxctl --help\n");
        return EXIT_FAILURE;
    }
    const char *log = option_find(argv, "--log");
    runc_exec(argv, &error);
    g_printerr("sandbox: %s\n", error->message);
    if (log)
        log_append(log, error->message);
    return EXIT_FAILURE;
}
