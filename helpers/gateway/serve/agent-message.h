/* A sandbox's request to its ssh agent, and the replies. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/dict.h"

/* The daemon's part of a request to list or to sign, as a floating dictionary. NULL for any other message. */
GVariant *agent_request_parse(Bytes message);
/* With its length. reply is the daemon's, or NULL for a failure. */
GByteArray *agent_reply_build(GVariant *reply);
