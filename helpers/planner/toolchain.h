/* The user's toolchain: what must be shared so that a name runs the same program inside as outside. toolchain.c follows
 * PATH, managers.c knows the version managers, and shadows.c tells the user what is left over. */
#pragma once

#include "helpers/planner/planner.h"

typedef struct {
    Planner *planner;
    const Homes *homes;
    GPtrArray *managers;
    GPtrArray *folders;  /* of the caller's PATH, as it spells them */
    GPtrArray *links;    /* on the way to something shared */
    GPtrArray *programs; /* to be followed */
    GPtrArray *doubtful; /* those that work only if a link or a #! line does */
} Toolchain;

/* Why a path without links is not shared unasked, as a clause; NULL if it may be. */
const char *toolchain_objection(const Toolchain *toolchain, const char *real);
/* The same for a folder on PATH. */
const char *toolchain_folder_objection(const Toolchain *toolchain, const char *real);
/* Shares where path leads, unless there is an objection. */
void toolchain_share(Toolchain *toolchain, const char *path);
/* The path after a script's #!; NULL for any other file. */
char *interpreter_of(const char *program);

GPtrArray *managers_load(const Planner *planner, GError **error);
/* Applies those that the caller's variables, or a program in one of these real folders, show to be in use. */
void managers_detect(Toolchain *toolchain, GPtrArray *folders);
/* Applies the one that a real path belongs to. Returns its root, or NULL. */
const char *managers_claim(Toolchain *toolchain, const char *real);
/* Whether a real path lies where a manager is installed for all users, which may look like somebody's home. */
bool managers_vouch(const Toolchain *toolchain, const char *real);

/* Whether the sandbox can run the programs in a folder, given by its real path. */
bool shadows_folder_is_usable(const Planner *planner, const char *real);
/* Whether a path leads inside where it leads outside. */
bool shadows_path_works(const Toolchain *toolchain, const char *path);
/* Call it once the sandbox's PATH is known. */
void shadows_tell(const Toolchain *toolchain);

/* Gives mise the settings that choose versions, and the user's decisions about the workspace's own files. */
void mise_add(Planner *planner);
