/* Whether the policy lets a sandbox have what is asked for it. */
#pragma once

#include "service/model/request.h"

/* The weakenings that a plan has. */
GPtrArray *weakenings_of(const Plan *plan, const char *home);
GPtrArray *sandbox_weakenings(const Sandbox *sandbox);
/* The one that a rule's dictionary amounts to; NULL for most. */
const char *weakening_of_rule(GVariant *rule);
/* Asks polkit for each. Adds to approved those that an administrator agreed to. */
bool weakenings_admit(const Request *request, GPtrArray *weakenings, GPtrArray *approved, GError **error);
void weakenings_record(Sandbox *sandbox, GPtrArray *approved);
/* Why the policy withholds a weakening that was granted earlier; NULL if it doesn't. */
char *weakening_withheld(const Sandbox *sandbox, const char *weakening);

/* Refuses a timer or limit in options that is above the ceiling. */
bool admission_check_settings(GVariant *options, GError **error);
/* Refuses an "isolation" in options that is unknown, or below the minimum. */
bool admission_check_isolation(GVariant *options, GError **error);
/* Refuses a sandbox whose files have come to ask for a stronger one, unless its owner chose the one that it has. */
bool admission_check_asked_isolation(const Sandbox *sandbox, GError **error);
/* The same, and one that is below the minimum. */
bool admission_check_wall(const Sandbox *sandbox, GError **error);
/* Whether this machine has what that isolation needs. */
bool admission_check_machine(Isolation isolation, GError **error);
/* Refuses the weakenings that don't go together, or with that owner. */
bool admission_check_extras(const Plan *plan, uid_t owner, GError **error);
bool admission_check_template(const char *template, GError **error);
/* Whether the owner may have one more sandbox. */
bool admission_check_count(uid_t owner, GError **error);
bool admission_check_start(const Sandbox *sandbox, GError **error);
/* Puts the totals on the user's slice. It waits. */
bool admission_limit_user(uid_t owner, GError **error);
/* The plan's "device", "gpu", "nested" and "allow-32-bit", without what the policy withholds. A VM has none
 * of those but the device for KVM, and has a dictionary "vm" of "kernel", "emulate" and "containers". gVisor has only a
 * dictionary "gvisor", with any "runsc". */
GVariant *admission_extras(const Sandbox *sandbox);
/* Whether it holds keys, or sockets, which answer even on a read-only mount. */
bool share_exposes(const Share *share, const char *home);
/* Such a share needs the option "allow-unsafe-paths". */
bool share_check(const Share *share, const char *home, GVariant *options, GError **error);
/* Whether the policy permits any image at all. */
bool images_admit_any(GError **error);
/* Whether the administrator's policy permits it. */
bool image_admit(GVariant *image, GError **error);
/* Whether the policy still permits the sandbox's image, if it has one. */
bool root_admit(const Sandbox *sandbox, GError **error);
/* Checks a list that a worker made, or that is about to be stored. */
bool rules_check(GPtrArray *rules, GError **error);
