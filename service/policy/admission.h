/* Whether the policy lets a sandbox have what is asked for it. */
#pragma once

#include "service/model/request.h"

/* The weakenings that a plan has. */
GPtrArray *weakenings_of(GVariant *plan, const char *home);
/* The one that a rule's dictionary amounts to; NULL for most. */
const char *weakening_of_rule(GVariant *rule);
/* Asks polkit for each. Adds to approved those that an administrator agreed to. */
bool weakenings_admit(const Request *request, GPtrArray *weakenings, GPtrArray *approved, GError **error);
void weakenings_record(Sandbox *sandbox, GPtrArray *approved);
/* Why the policy withholds a weakening that was granted earlier; NULL if it doesn't. */
char *weakening_withheld(const Sandbox *sandbox, const char *weakening);

/* Refuses a timer or limit in options that is above the ceiling. */
bool admission_check_settings(GVariant *options, GError **error);
bool admission_check_template(const char *template, GError **error);
/* Whether the owner may have one more sandbox. */
bool admission_check_count(uid_t owner, GError **error);
/* The same, and whether there is room for it. */
bool admission_check_new(uid_t owner, GError **error);
bool admission_check_room(uid_t owner, GError **error);
bool admission_check_start(const Sandbox *sandbox, GError **error);
/* Puts the totals on the user's slice. It waits. */
bool admission_limit_user(uid_t owner, GError **error);
/* The plan's "device", "gpu" and "nested", without what the policy withholds. */
GVariant *admission_extras(const Sandbox *sandbox);
