/* What a devcontainer.json leads to, as far as that is known before its image is there. */
#pragma once

#include "cli/arguments.h"
#include "cli/devcontainer/consent.h"
#include "cli/devcontainer/features.h"
#include "cli/image/build.h"

typedef struct {
    char *path;
    char *project;
    json_object *root;
    Draft draft;
    Container container; /* translated without the image */
    Recipe recipe;       /* if the image is built */
    char *digest;        /* of the file and its Dockerfile */
    /* From plan_agree() on. */
    GPtrArray *features;
    GPtrArray *build_rules;
    GPtrArray *rules;
    Consent consent;
} Plan;

/* Reads the project's files, and nothing else. */
bool plan_read(Plan *plan, const Arguments *arguments, GError **error);
/* Fetches the features, and has the user agree to the build, and with starts, to the sandbox. */
bool plan_agree(Plan *plan, const Arguments *arguments, bool starts, GError **error);
/* The images that the file or its Dockerfile names. */
GPtrArray *plan_list_bases(const Plan *plan);
/* A further container for the same file, which writes to draft. */
bool plan_reopen(const Plan *plan, Draft *draft, Container *container, GError **error);
void plan_clear(Plan *plan);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Plan, plan_clear)
