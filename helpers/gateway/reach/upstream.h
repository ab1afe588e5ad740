/* Reaches a host through the company's HTTP proxy. */
#pragma once

#include "helpers/gateway/passage/passage.h"

/* A socket that leads to the passage's host; -1 on failure. passage->forwarded is set if it leads to the proxy itself,
 * which has been given the client's one request and must hear no more. It fails without an error if it has reported a
 * denial.
 */
int upstream_connect(Passage *passage, GError **error);
