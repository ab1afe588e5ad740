/* Makes sandboxes: from a template, an image or a snapshot, and as forks. None has a workspace. */
#pragma once

#include "helpers/serve/box.h"
#include "helpers/serve/message.h"

#define ID_DIGITS 20

/* The server's --template and --isolation. Each may be NULL. */
void create_configure(const char *template, const char *isolation);
/* Fails if the template is missing or broken. */
bool create_check(GError **error);
/* The member "timeout", in seconds, or the default. */
bool timeout_read(json_object *request, guint64 *timeout, GError **error);
/* Makes the sandbox of a box that has none. Needs its lock. */
bool create_run(Box *box, json_object *request, GError **error);
/* The same, from that snapshot of another sandbox. */
bool create_fork(Box *box, GVariant *parent, const char *label, guint64 timeout, GError **error);
