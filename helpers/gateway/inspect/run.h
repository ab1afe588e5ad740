/* Runs an inspection from start to end: the client's TLS handshake, if it makes one, and then the relay for the version
 * of HTTP that it speaks. Both functions return false unless the connection ended cleanly. */
#pragma once

#include "helpers/gateway/passage/passage.h"

/* For a host whose requests the rules need to see. */
bool inspection_run(Passage *passage);
/* For plain HTTP to any host, once its opening has been read. */
bool inspection_run_plain(Passage *passage, GByteArray *opening, bool http2);
