/* Diff, apply, discard and sync. Each takes the sandbox's lock, and returns the dictionary that the bus documents. */
#pragma once

#include "service/model/audit.h"
#include "service/model/request.h"

GVariant *review_diff(Sandbox *sandbox, const Request *request, Fds *fds, GError **error);
GVariant *review_apply(Sandbox *sandbox, const Request *request, GError **error);
GVariant *review_sync(Sandbox *sandbox, const Request *request, GError **error);
/* Notes commits that have reached the real repository by another way. */
bool review_acknowledge(Sandbox *sandbox, const Request *request, GError **error);

/* The caller holds the lock for these. */

GVariant *review_discard(Sandbox *sandbox, const Request *request, GError **error);
/* The layers of its base with its diff on top, under a LayerHold. The result is the diff's, with "layers". */
GVariant *review_rebuild(Sandbox *sandbox, const Request *request, GError **error);
void review_audit(Sandbox *sandbox, Event event, const char *verb, const Request *request, GVariant *reply);
