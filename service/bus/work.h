/* The methods of org.sandboxd.Sandbox1 for reviews, snapshots and forks. */
#pragma once

#include "service/bus/gate.h"

GVariant *handle_diff(Call *call, GError **error);
GVariant *handle_apply(Call *call, GError **error);
GVariant *handle_discard(Call *call, GError **error);
GVariant *handle_sync(Call *call, GError **error);
GVariant *handle_acknowledge_commits(Call *call, GError **error);
GVariant *handle_snapshot(Call *call, GError **error);
GVariant *handle_list_snapshots(Call *call, GError **error);
GVariant *handle_restore_snapshot(Call *call, GError **error);
GVariant *handle_remove_snapshot(Call *call, GError **error);
GVariant *handle_fork(Call *call, GError **error);
GVariant *handle_save_home(Call *call, GError **error);
GVariant *handle_verify(Call *call, GError **error);
