/* Long work, followed to its end. */
#pragma once

#include "common/base/dict.h"

/* Draws a job's "phase", "done" and "total" over the current line of stderr. */
void progress_draw(GVariant *job);
/* Calls Archive or Restore, and waits for the job. On a terminal it draws a progress bar. Ctrl-C cancels the job. */
bool job_run(GVariant *sandbox, const char *method, GError **error);
/* Starting would restore an archived sandbox anyway; this does it first, where someone can see the progress. */
bool job_restore(GVariant *sandbox, GError **error);
/* Calls Create. On a terminal it shows the progress of copying the project, or of the template's set-up. */
GVariant *job_create(GVariant *options, Fds *lease, GError **error);
