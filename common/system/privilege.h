/* Taking on a user's identity. Root is treated like any other user: it ends up without capabilities too. */
#pragma once

#include "common/base/util.h"

/* user is a dictionary with "uid", "gid" and "groups". This fails if it lacks one. */
bool privilege_check_user(GVariant *user, GError **error);

/* For good: no capability remains or can return, and the process can't be traced or dumped. */
bool privilege_drop(GVariant *user, GError **error);
/* The same in a user namespace, or with -1, in none. The groups need not be mapped there. */
bool privilege_drop_in(GVariant *user, int namespace, GError **error);
/* Acts as the user, but keeps capabilities in reserve for privilege_raise(). */
bool privilege_lower(GVariant *user, GError **error);
/* Switches CAP_SYS_ADMIN on or off after privilege_lower(). */
bool privilege_raise(bool raised, GError **error);
/* Gives up the reserve too. */
bool privilege_renounce(GError **error);
/* The kernel allows each user only so many fanotify or inotify queues and watches. This has those that root opens next
 * charged to an ID that no account has, or with 0, to root again. */
bool privilege_charge_to(uid_t id);
/* Has files opened with the user's rights, until privilege_return(). The process stays root's. */
bool privilege_borrow(GVariant *user);
void privilege_return(void);
