/* sandbox-engine: runs dockerd in a virtual machine, as the guest's root, on the socket that is its standard input. It
 * lives as long as dockerd does. If that doesn't start, it tells the clients why. Its arguments go to dockerd. */
#include "common/base/text.h"
#include "common/protocol/engine.h"
#include "common/protocol/layout.h"
#include "helpers/engine/daemons.h"
#include "helpers/engine/refusal.h"

/* A client makes several connections, which shouldn't each wait for another attempt. */
#define RETRY_DELAY (3 * SECONDS)
#define MISSING                                                                                                        \
    "this sandbox has no dockerd. Install the package docker.io (moby-engine on Fedora) on the host, and then stop "   \
    "the sandbox. In a sandbox with an image, install it inside: sudo apt-get install docker.io"
#define CONTAINERD_SOCKET "/run/docker/containerd/containerd.sock"
#define CONTAINERD_SETTINGS ENGINE_PROGRAMS "/containerd.toml"

/* The places are those that dockerd would choose. The usual timeouts are of a few seconds. */
static const char containerd_settings[] = "version = 2\n"
                                          "root = '/var/lib/docker/containerd/daemon'\n"
                                          "state = '/run/docker/containerd/daemon'\n"
                                          "disabled_plugins = ['io.containerd.grpc.v1.cri']\n"
                                          "[grpc]\n"
                                          "address = '" CONTAINERD_SOCKET "'\n"
                                          "[timeouts]\n"
                                          "'io.containerd.timeout.shim.cleanup' = '60s'\n"
                                          "'io.containerd.timeout.shim.load' = '60s'\n"
                                          "'io.containerd.timeout.task.state' = '60s'\n";

static bool program_exists(const char *name) {
    g_autofree char *path = g_find_program_in_path(name);
    return path != NULL;
}

/* dockerd would start it too. But it allows only 15 seconds for that, and later kills a containerd that is slow to
 * answer. A guest on a busy host can miss both. */
static bool containerd_start(GError **error) {
    if (!g_file_set_contents(CONTAINERD_SETTINGS, containerd_settings, -1, error))
        return false;
    return daemon_start(STRV("containerd", "--config", CONTAINERD_SETTINGS), false, error);
}

static bool engine_start(char **options, GError **error) {
    g_autoptr(GPtrArray) argv = list_from(STRV("dockerd", "--host", "fd://"));
    g_ptr_array_extend_and_steal(argv, list_from((const char *const *)options));
    if (!daemons_begin(error))
        return false;
    /* Otherwise dockerd says what it lacks. */
    if (program_exists("containerd")) {
        if (!containerd_start(error))
            return false;
        list_add(argv, "--containerd=" CONTAINERD_SOCKET);
    }
    return daemon_start(list_strv(argv), true, error);
}

int main(int argc, char **argv) {
    g_autoptr(GError) error = NULL;
    if (access(ENGINE_KEEPER, F_OK) < 0) {
        g_printerr("sandbox-engine runs only in a sandbox's virtual machine; see sandboxctl --help\n");
        return EXIT_FAILURE;
    }
    clearenv();
    setenv("PATH", ENGINE_PROGRAMS ":" DEFAULT_PATH, true);
    if (!program_exists("dockerd")) {
        clients_refuse(LISTENER, MISSING, deadline_in(0));
        return EXIT_FAILURE;
    }
    if (engine_start(argv + 1, &error))
        daemons_await();
    daemons_end();
    if (error)
        clients_refuse(LISTENER, error->message, deadline_in(RETRY_DELAY));
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
