/* Java's list of trusted certificates, in the JKS format, which every release of Java reads. */
#pragma once

#include "common/base/util.h"

/* The store, with the certificates of the PEM text added. If store is in another format, those of bundle stand in. */
GByteArray *keystore_extend(const GString *store, const char *added, const char *bundle);
