/* The administrator's policy that is in force: a ceiling on every sandbox. */
#pragma once

#include "common/protocol/isolation.h"
#include "common/protocol/settings.h"
#include "common/rules/address.h"

/* Reads the files. If they are broken, the last good policy stays in force, also from before a reboot. */
bool policy_load(GError **error);
/* Puts in force what policy_read() gave, or NULL for a broken one. Sinks it. */
void policy_enforce(GVariant *read);
/* Fails if the files are broken and there is no good policy to fall back on. */
bool policy_check_present(GError **error);
/* Whether there is a policy at all, good or broken. */
bool policy_restricts(void);
/* What is wrong with the files; NULL if nothing is. */
const char *policy_problem(void);

/* The values of a key, each a dictionary of "value" and "origin". */
GPtrArray *policy_values(const char *key);
/* Where the key lists that value, or with NULL, where it is set at all. NULL if it doesn't. */
char *policy_origin(const char *key, const char *value);
/* QUANTITY_NONE if it is not set. */
guint64 policy_number(const char *key);
guint64 policy_ceiling(Setting setting);
/* For a sandbox that starts now. */
Range policy_stand_in_range(void);
Isolation policy_minimum_isolation(void);
typedef enum {
    AUDIT_PROGRAMS_ALL,
    AUDIT_PROGRAMS_FOLDED,
    AUDIT_PROGRAMS_NONE,
} AuditPrograms;
#define AUDIT_PROGRAMS_NAMES STRV("all", "folded", "none")
AuditPrograms policy_audit_programs(void);
/* False with UserAuditMax=unlimited. */
bool policy_limits_audit(void);
/* The kernel that a VM boots; NULL for the host's own. */
char *policy_vm_kernel(void);
/* NULL for an installed one. */
char *policy_runsc(void);
/* Whether a VM that starts now runs without KVM. */
bool policy_vm_emulates(void);
/* When AutoDelete= took its present value, by the wall clock. */
gint64 policy_deleting_since(void);
/* The part that workers enforce, as a floating dictionary. */
GVariant *policy_for_workers(void);
