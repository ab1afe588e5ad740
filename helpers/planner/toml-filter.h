/* Copies the wanted keys of a TOML file, so that the secrets in its other keys stay behind. */
#pragma once

#include "common/base/util.h"

/* wanted has dotted keys, in which * stands for any one part. Comments are left out, and so is a value that looks like
 * a credential, which sets *withheld. NULL if the text is not TOML, with the number of the line in *line. */
char *toml_filter(const char *text, const char *const *wanted, bool *withheld, unsigned *line);
