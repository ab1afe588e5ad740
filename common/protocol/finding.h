/* One line of `sandboxctl doctor`, whether the daemon or the client found it. */
#pragma once

#include "common/base/dict.h"

/* The detail of the finding "vm" after which the client checks its own access to KVM. */
#define VM_USES_KVM "QEMU, a kernel and KVM are there"

/* status is "ok", "warning" or "failed". */
static inline void finding_add_status(GPtrArray *findings, const char *name, const char *status, const char *detail,
                                      const char *advice) {
    dicts_add(findings, dict_new("name", value_text(name), "status", value_text(status), "detail", value_text(detail),
                                 "advice", value_text(advice), NULL));
}

/* advice is shown only if the check failed. */
static inline void finding_add(GPtrArray *findings, const char *name, bool ok, const char *detail, const char *advice) {
    finding_add_status(findings, name, ok ? "ok" : "failed", detail, ok ? NULL : advice);
}
