/* What each job on a reviewed workspace begins with. */
#pragma once

#include "common/patch/compare.h"
#include "common/system/dispatch.h"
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

/* Takes over the views that the root step has mounted. Clear the review whatever this returns. */
bool review_begin(Review *review, JobContext *job, GError **error);
void review_clear(Review *review);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Review, review_clear)
