/* The API key, which one user's servers share, and the tokens that follow from it. Beside the key lies the port of
 * the last server that was started. */
#pragma once

#include "common/base/util.h"

#define TOKEN_ACCESS "access"
#define TOKEN_TRAFFIC "traffic"

/* Makes the key at its first use. */
bool key_load(GError **error);
const char *key_get(void);
/* 0 if there was none. */
guint16 key_last_port(void);
bool key_note_port(guint16 port, GError **error);

/* Hex digits that only the key's holder can work out. */
char *token_derive(const char *kind, const char *subject);
/* In constant time. given may be NULL. */
bool token_equal(const char *given, const char *wanted);
/* Hex digits. */
char *token_draw(size_t digits);
