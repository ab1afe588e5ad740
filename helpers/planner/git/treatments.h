/* What becomes of each git setting in a sandbox, as data/git-settings says. That file explains the treatments. */
#pragma once

#include "common/base/util.h"

typedef enum {
    TREAT_INCLUDE,
    TREAT_DROP,
    TREAT_TELL,
    TREAT_SIGNING,
    TREAT_SIGNER,
    TREAT_REWRITE,
    TREAT_FILE,
    TREAT_FOLDER,
    TREAT_FILTER,
    TREAT_DRIVER,
    TREAT_PROGRAM,
    TREAT_CONVENIENCE,
    TREAT_PLAIN,
    TREAT_UNKNOWN,
} Treatment;

/* Call it before the others. */
bool treatments_load(GError **error);
Treatment treatment_of(const char *key);
