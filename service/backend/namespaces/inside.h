/* Reaches into a running sandbox's namespaces, mostly through a worker that joins them. backend.h describes each. */
#pragma once

#include "service/backend/namespaces/state.h"

int inside_open_root(const Sandbox *sandbox);
int inside_open_mounts(const Sandbox *sandbox);
int inside_open_network(const Sandbox *sandbox);
bool inside_add_share(Sandbox *sandbox, const char *path, Wire *mount, GError **error);
bool inside_remove_share(Sandbox *sandbox, const char *path, GError **error);
bool inside_install_trust(Sandbox *sandbox, GVariant *trust, GError **error);
GVariant *inside_open_port(Sandbox *sandbox, guint16 port, Fds *fds);
GPtrArray *inside_list_sockets(Sandbox *sandbox, GVariant *connection);
