/* The project files that each user has trusted. They are kept whole, where no sandbox can reach them. */
#pragma once

#include "service/model/request.h"

/* The user's folder of them, for a worker; -1 if there is none. */
int trust_open(uid_t uid);
/* What trusting the project's file would mean. */
GVariant *trust_review(const Request *request, GError **error);
/* Trusts it if it still has the option "hash", or with "revoke", forgets it. */
bool trust_record(const Request *request, GError **error);
/* Trusts in the folder to what the user trusts in from, if that has the hash. */
bool trust_copy(uid_t uid, const char *from, const char *to, const char *hash, GError **error);
