/* A sandbox's own root. Its record has "image", the dictionary of images.h with "seed", the layers that the root
 * began with, and its "user" has a "block". The root itself is the tree "root". */
#pragma once

#include "service/model/request.h"
#include "service/model/sandbox.h"

/* A new sandbox's plan, from the planner's first answer. It has "image" if the options, a template or a saved home
 * name one. The caller needs a LayerHold. */
GVariant *root_complete_plan(const Caller *caller, GVariant *options, GVariant *first, GError **error);
/* Whether an image of that name, which may be NULL for none, is what the sandbox has. */
bool root_goes_by(const Sandbox *sandbox, const char *reference);
/* The planner's option "image-facts", to be put in a dictionary. Without an image it is empty. */
GVariant *root_facts(const Sandbox *sandbox);
