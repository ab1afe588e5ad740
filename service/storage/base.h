/* A reviewed workspace's base: the frozen copy, and one layer with all that was ever carried over, so that it never
 * grows deeper. The caller holds the sandbox's lock and a LayerHold, and stores the record. */
#pragma once

#include "service/model/request.h"

/* A base that is being advanced. */
typedef struct {
    char *draft;
    char *layer;
    GPtrArray *layers; /* the new base */
    GVariant *view;    /* a job's "next" */
} Advance;

Advance advance_begin(const Sandbox *sandbox);
/* Makes a layer of what the job has written. */
bool advance_finish(const Advance *advance, GError **error);
void advance_clear(Advance *advance);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Advance, advance_clear)

void base_set(Sandbox *sandbox, const char *const *layers);
/* Takes the "histories" from a job's reply: see helpers/trees/git/base.h. */
void base_set_histories(Sandbox *sandbox, GVariant *reply);
/* Puts the advanced base on disk, and sets it with the reply's histories. */
bool base_adopt(Sandbox *sandbox, const Advance *advance, GVariant *reply, GError **error);
/* Brings it in step with the user's commits that the sandbox has checked out. This one takes its own hold, and stores
 * the record. The caller holds the sandbox still. */
bool base_follow(Sandbox *sandbox, const Request *request, GError **error);

/* Notes the base as it is before an apply. */
void base_remember(Sandbox *sandbox);
