/* What an OCI runtime is told to start: its arguments, and the config.json in a container's bundle. */
#pragma once

#include "common/base/util.h"

#include <json.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

/* /dev is a tmpfs, so no layer gets a mount point. */
#define FOLDER_INSIDE "/dev/sandbox"

const char *option_find(char **argv, const char *name);
json_object *json_load(const char *path, GError **error);
bool json_save(const char *path, json_object *document, GError **error);
/* The member, which is added if it is no array yet. */
json_object *array_ensure(json_object *parent, const char *key);
/* *index is its place, or the list's length if it has none. */
const char *variable_find(json_object *env, const char *name, size_t *index);
void variable_put(json_object *env, size_t index, const char *name, const char *value);
/* Makes the folder that the container sees as FOLDER_INSIDE, and returns its path. */
char *bundle_add_folder(json_object *config, const char *bundle, GError **error);
