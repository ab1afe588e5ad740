/* The part of ACP's version 1 that may cross the sandbox's wall. What is not listed does not cross. */
#pragma once

#include "common/base/util.h"

#define ACP_VERSION 1
#define ACP_MESSAGE_MIB 32
#define ACP_AUTH_REQUIRED (-32000)

typedef struct {
    const char *name;
    const char *params; /* a shape */
    const char *result; /* a shape; NULL for a notification */
} Method;

/* NULL unless that side may send it, as a request or as a notification. */
const Method *method_of_editor(const char *name, bool is_request);
const Method *method_of_agent(const char *name, bool is_request);
/* The members of a shape, in the notation that shape.h describes; NULL if there is no such shape. */
const char *schema_members(const char *shape);
