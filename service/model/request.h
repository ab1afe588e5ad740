/* A client's wish, as the model sees it. */
#pragma once

#include "service/model/sandbox.h"

#define ACTION_CREATE "org.sandboxd.create"
#define ACTION_WEAKEN "org.sandboxd.weaken"
#define ACTION_WEAKEN_RESTRICTED "org.sandboxd.weaken-restricted"
#define ACTION_MANAGE_OTHERS "org.sandboxd.manage-others"

typedef struct {
    const Caller *caller;
    GVariant *options;
    /* Asked for each polkit action that turns out to be needed. */
    bool (*authorize)(void *data, const char *action, GError **error);
    void *data;
} Request;

static inline bool request_authorize(const Request *request, const char *action, GError **error) {
    return request->authorize(request->data, action, error);
}
