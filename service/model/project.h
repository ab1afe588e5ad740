/* What the helpers are told of a sandbox's project and its owner. */
#pragma once

#include "service/model/sandbox.h"

/* For project_new(). Floating. */
GVariant *project_about(const Sandbox *sandbox);
/* The same for another folder, in which nothing is hidden. */
GVariant *folder_about(const Sandbox *sandbox, const char *folder);
/* The owner's identity, with the groups that a calling owner has now. Floating. */
GVariant *owner_identity(const Sandbox *sandbox, const Caller *caller);
/* The same for any user. */
GVariant *user_identity(uid_t owner, guint32 gid, const Caller *caller);
/* What to tell the owner of the files in a job's "redacted"; NULL if there is nothing. */
char *logins_notice(const Sandbox *sandbox, GVariant *reply);
/* The plan's shares, without the read-only mounts over git's settings and hooks that a stored plan can have. */
GPtrArray *shares_in_force(const Sandbox *sandbox);
/* Where the user's trusted copies of projects' files are kept, and the one for a workspace. */
char *project_trusted_folder(uid_t uid);
char *project_trusted_path(uid_t uid, const char *workspace);
/* Whether its plan still has what a file gave it that the owner has since ceased to trust. */
bool project_trust_is_revoked(const Sandbox *sandbox);
/* What a sandbox of this user can write to, as a floating aay. Files there are not the user's word, and neither are
 * links. */
GVariant *sandboxes_writable_folders(uid_t owner);
