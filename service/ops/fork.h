/* Forks: new sandboxes that begin where another is, or where one of its snapshots was. */
#pragma once

#include "service/model/request.h"

/* As the options "name", "label", "count" and "cold" ask. Those with memory run, and the others are stopped. */
GPtrArray *sandbox_fork(Sandbox *parent, const Request *request, GPtrArray *notices, GError **error);
