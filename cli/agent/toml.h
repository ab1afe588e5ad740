/* Reads and writes TOML as a tree of json-c, for agents whose settings are in it. Comments are lost. A number or a date
 * keeps its spelling. */
#pragma once

#include "cli/import/json.h"

json_object *toml_parse(const char *text, GError **error);
char *toml_format(json_object *root);
