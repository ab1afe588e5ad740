/* Builds a message anew from the members that its shape lists, so that nothing else gets through.
 *
 * A shape is a list of words:
 *
 *   key         a string
 *   key:KIND    string, number, flag, scalar (any of those three), any, text, path, uri, a shape, or [KIND] for a list
 *   key=WORD    if the member is there with another value, the object does not fit
 *   key!...     without a member that fits, the object does not fit
 *   key?        the members are those of the shape SHAPE.VALUE
 *
 * An optional member or a list's item that does not fit is left out. From the agent, text and the strings in any are
 * kept from showing images, a path must lie in the workspace, and a uri is such a file's or a plain https address. */
#pragma once

#include "cli/rpc.h"

/* Each returns NULL if the value does not fit. A value of NULL counts as an empty object. */
json_object *shape_from_editor(const char *shape, json_object *value);
json_object *shape_from_agent(const char *shape, json_object *value, const char *workspace);
