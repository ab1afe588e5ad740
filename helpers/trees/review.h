/* What each job on a reviewed workspace begins with. */
#pragma once

#include "common/patch/compare.h"
#include "helpers/trees/views.h"

typedef struct {
    GVariant *request;
    GVariant *about; /* for project_new() */
    Views views;
    Project *project;
    GStrv paths;
    GStrv protected;
    bool exports;     /* the commits that are made of uncommitted files must have those files too */
    Comparison found; /* the sandbox against its base, ready to run */
} Review;

/* Mounts the views, and becomes the owner. With writable, the job is to change the sandbox's workspace. */
bool review_begin(Review *review, Wire *request, bool writable, GError **error);
void review_clear(Review *review);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Review, review_clear)
