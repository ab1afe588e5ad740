/* Finds the sandbox that a request means or makes it, and starts it. */
#pragma once

#include "service/model/request.h"

typedef struct {
    Request request;

    /* Results. */
    GPtrArray *notices; /* a list that the caller provides */
    bool created;
    int lease; /* for a throwaway sandbox, which lasts as long as this stays open */
} Creation;

Sandbox *sandbox_create(Creation *creation, GError **error);
