/* Whether a start's options fit the sandbox that it finds. A start changes none of them, so each failure names the
 * command that would. */
#pragma once

#include "service/model/sandbox.h"

/* The labels among a request's options. */
GPtrArray *labels_given(GVariant *options, GError **error);
/* The first of the options that needs a project; NULL if none does. */
const char *project_option_find(GVariant *options);

bool project_agrees(const Sandbox *sandbox, GVariant *options, GError **error);
bool labels_agree(const Sandbox *sandbox, GVariant *options, GError **error);
bool workspace_agrees(const Sandbox *sandbox, GVariant *options, GError **error);
bool settings_agree(const Sandbox *sandbox, GVariant *options, GError **error);
/* settled is the planner's spelling of the options. */
bool options_agree(const Sandbox *sandbox, GVariant *settled, GError **error);
