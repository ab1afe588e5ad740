/* Publishes a sign-in's callback port for a while. */
#pragma once

#include "common/base/util.h"

typedef struct {
    int lease; /* -1 while nothing is forwarded */
    pid_t keeper;
} Callback;

/* Ends the previous one. A port that the user has published stays as it is. */
bool callback_forward(Callback *callback, GVariant *sandbox, guint16 port, gint64 usec, GError **error);
void callback_end(Callback *callback);
