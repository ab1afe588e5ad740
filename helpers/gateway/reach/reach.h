/* Connects an admitted passage to its server, directly or through the proxy. */
#pragma once

#include "helpers/gateway/passage/passage.h"

/* Sets passage->server, and reports a failure. */
bool passage_connect(Passage *passage);
