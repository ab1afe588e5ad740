/* Errors as HTTP statuses. The daemon's errors have one too, by their kind. */
#pragma once

#include "helpers/serve/message.h"

void failure_format(GError **error, unsigned status, const char *format, ...) G_GNUC_PRINTF(3, 4);
#define failure_set(error, status, ...) (failure_format(error, status, __VA_ARGS__), error_result())
/* The SDKs look for "was not found" in a 502. Both always return false. */
bool failure_set_gone(GError **error, const char *sandbox);
bool failure_set_paused(GError **error, const char *sandbox);
unsigned failure_status(const GError *error);
/* In the form of E2B's API. */
json_object *failure_describe(const GError *error);
/* What Connect-RPC calls that status. */
const char *failure_code(const GError *error);
