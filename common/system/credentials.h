/* What counts as a credential, by data/credentials. The functions read that file when they first need it, and end the
 * program if they can't. */
#pragma once

#include "common/base/util.h"

/* A larger file of settings is not searched, and counts as one login. */
#define SEARCHED_LIMIT ((size_t)256 * 1024)

typedef enum {
    CREDENTIAL_NONE,
    CREDENTIAL_SETTINGS, /* it may hold a login */
    CREDENTIAL_KEY,      /* it may be a private key */
    CREDENTIAL_FILE,
} CredentialKind;

/* For a program that is about to lose sight of the file, or that wants an error. */
bool credentials_load(GError **error);

/* By its relative path alone. */
CredentialKind credential_kind(const char *path);
bool path_is_in_package(const char *path);
/* Whether the name has a word such as "token" in it. */
bool name_suggests_credential(const char *name);
/* From the home. */
const char *const *credential_places(void);

/* The text of settings without its logins; NULL if it has none. */
/* With from_paths, also what looks like a token in the path of an address. */
GString *text_remove_logins(const GString *text, bool from_paths);
/* For a script or any other text: takes out only the values, so that it still runs. */
void text_blank_credentials(GString *text);
/* The same for a language in which only strings and comments are text, so that `token = options.token` stays. */
void program_blank_credentials(GString *text);
/* These leave the file's position as it is. The first gives NULL past the limit. */
GString *settings_read(int file, size_t limit);
bool file_has_login(int file);
bool file_is_private_key(int file, const char *name);
/* Finds a token in the path of a web address. */
bool address_find_token(const char *address, int *start, int *end);
bool text_has_credential(const char *text);
