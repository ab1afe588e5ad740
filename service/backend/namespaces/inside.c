#include "service/backend/namespaces/inside.h"

#include "service/backend/netns.h"
#include "service/model/workers.h"

#define PATIENCE (30 * SECONDS)

int inside_open_root(const Sandbox *sandbox) {
    return init_of(sandbox) ? link_open_root(init_of(sandbox), root_place(sandbox)) : -1;
}

int inside_open_mounts(const Sandbox *sandbox) {
    return init_of(sandbox) ? link_open_namespace(init_of(sandbox), "mnt") : -1;
}

int inside_open_network(const Sandbox *sandbox) {
    return init_of(sandbox) ? link_open_namespace(init_of(sandbox), "net") : -1;
}

/* Runs "attach", for a mount that a worker has made, or "detach". */
static bool mounts_change(Sandbox *sandbox, const char *job, const char *path, Wire *made, GError **error) {
    g_autoptr(Link) init = init_get(sandbox, error);
    if (!init)
        return false;
    guint64 screen = made ? dict_number(made->body, "screen") : 0;
    g_autoptr(Wire) lent = screen ? link_call(init, "screen", NULL, NULL, error) : NULL;
    if (screen && !lent)
        return false;

    g_auto(Fds) fds = {0};
    int namespace = link_open_namespace(init, "mnt");
    int mount = made ? wire_take_fd(made, "mount") : -1;
    int queue = lent ? wire_take_fd(lent, "queue") : -1;
    GVariant *body = dict_new("path", value_bytes(path), "user", coded_encode(sandbox->record->user), "own-mounts",
                              sandbox->record->own_mounts, "namespace", fds_give(&fds, &namespace), "base",
                              value_bytes(root_place(sandbox)), "mount", fds_give(&fds, &mount), "screen",
                              value_number(screen), "queue", fds_give(&fds, &queue), NULL);
    g_autoptr(GVariant) reply = workers_run(
        &(Job){.name = job, .user = sandbox->owner, .request = body, .fds = &fds, .timeout = PATIENCE}, error);
    return reply != NULL;
}

bool inside_add_share(Sandbox *sandbox, const char *path, Wire *mount, GError **error) {
    return mounts_change(sandbox, "attach", path, mount, error);
}

bool inside_remove_share(Sandbox *sandbox, const char *path, GError **error) {
    return mounts_change(sandbox, "detach", path, NULL, error);
}

bool inside_install_trust(Sandbox *sandbox, GVariant *trust, GError **error) {
    auto_fd int root = inside_open_root(sandbox);
    auto_fd int namespace = inside_open_mounts(sandbox);
    if (root < 0 || namespace < 0)
        return error_set(error, ERROR_FAILED, "init has exited");

    g_auto(Fds) fds = {0};
    GVariant *request = dict_with(trust, "user", coded_encode(sandbox->record->user), "folder",
                                  value_bytes(sandbox->run_folder), "root", fds_give(&fds, &root), "namespace",
                                  fds_give(&fds, &namespace), "base", value_bytes(root_place(sandbox)), NULL);
    Job job = {.name = "furnish",
               .program = "sandbox-trust",
               .user = sandbox->owner,
               .request = request,
               .fds = &fds,
               .timeout = PATIENCE};
    g_autoptr(GVariant) reply = workers_run(&job, error);
    return reply != NULL;
}

GVariant *inside_open_port(Sandbox *sandbox, guint16 port, Fds *fds) {
    auto_fd int netns = inside_open_network(sandbox);
    int sockets[2] = {-1, -1};
    if (netns >= 0)
        netns_make_sockets(netns, sockets);
    return dict_new("127.0.0.1", fds_give(fds, &sockets[0]), "::1", fds_give(fds, &sockets[1]), NULL);
}

GPtrArray *inside_list_sockets(Sandbox *sandbox, GVariant *connection) {
    int netns = inside_open_network(sandbox);
    if (netns < 0)
        return dicts_new();

    g_auto(Fds) fds = {0};
    g_autofree char *cgroup = link_cgroup_file(init_of(sandbox), "");
    GVariant *request = dict_new("cgroup", value_bytes(cgroup), "source-port",
                                 value_number((guint16)dict_number(connection, "source-port")), "namespace",
                                 fds_give(&fds, &netns), NULL);
    g_autoptr(GVariant) reply = workers_run(
        &(Job){.name = "sockets", .user = sandbox->owner, .request = request, .fds = &fds, .timeout = PATIENCE}, NULL);
    return dict_children(reply, "sockets");
}
