/* The git half of a discard: HEAD and the index go back too, or the sandbox's next commit would bring the discarded
 * work along. */
#pragma once

#include "helpers/trees/review.h"

/* For the project's repository and the nested ones that the comparison has found. There are none if the request names
 * paths, and a repository that git can't read is left as it is. */
GPtrArray *resets_plan(const Review *review);
/* The marks for the work that they don't take away. all is from unapplied_find(). */
GPtrArray *resets_mark_rest(const Review *review, GPtrArray *resets, GPtrArray *all);
bool resets_store(GPtrArray *resets, GError **error);
