/* Has a worker, as the user, work out what the user's options and files mean. */
#pragma once

#include "service/model/sandbox.h"
#include "service/model/workers.h"

/* The planner's reply. It comes from a process of the user's, so it is only a request. */
typedef struct {
    Coded coded;
    Identity *user;
    Plan *plan;
    GVariant *options;
    GVariant *settings;
    GVariant *origins;
    GVariant *project;
    char *template;
    char *image_name;
    GVariant *image;
    GPtrArray *notices;
    GVariant *stamp; /* only a throwaway's has contents: see helpers/planner/stamp.c */
} Proposal;
extern const Schema proposal_schema;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Proposal, coded_unref)

/* Runs the job "plan", "rules", "project" or "templates". With options_only, "plan" only settles the options' spelling.
 */
GVariant *planner_ask(const char *job, const Caller *caller, GVariant *options, bool options_only, GError **error);
/* Makes a plan while polkit decides. Until it has allowed that, the worker runs no program. */
GVariant *planner_ask_ahead(const Caller *caller, GVariant *options, Permission *needed, GError **error);
/* The templates that the caller has, as aa{sv}. */
GVariant *templates_describe(const Caller *caller, GVariant *options, GError **error);
Proposal *proposal_parse(GVariant *reply, GError **error);
/* present, which may be NULL, is the sandbox's plan so far. Only a share that is new needs "allow-unsafe-paths". */
bool proposal_check(const Proposal *proposal, uid_t owner, GVariant *options, const Plan *present, GError **error);
/* A floating copy of origins in which each setting that options has, and the network mode, is the command line's. */
GVariant *origins_claim(GVariant *origins, GVariant *options);
