/* Labels are text that the owner attaches to a sandbox, to find it by. They change nothing else. A sandbox's labels
 * are a list of KEY=VALUE with one entry for each key. */
#pragma once

#include "common/base/dict.h"

/* A new list: present without the keys in removed, and with added. Fails if one is malformed or past a limit. */
GPtrArray *labels_edit(GPtrArray *present, const char *const *removed, const char *const *added, GError **error);
/* A filter is KEY or KEY=VALUE. */
bool labels_check_filters(const char *const *filters, GError **error);
bool labels_match(GPtrArray *labels, const char *const *filters);
/* A floating a{sv}. */
GVariant *labels_describe(GPtrArray *labels);
