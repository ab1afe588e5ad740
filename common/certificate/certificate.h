/* A sandbox's certificate authority, and the certificates that it issues. */
#pragma once

#include "common/base/util.h"

#include <openssl/x509.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY, EVP_PKEY_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)

/* Each is NULL on failure. */
EVP_PKEY *key_generate(void);
X509 *certificate_make_authority(EVP_PKEY *key, const char *name);
X509 *certificate_issue(X509 *authority, EVP_PKEY *authority_key, EVP_PKEY *key, const char *host);
