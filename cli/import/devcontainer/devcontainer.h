/* What the files that read a devcontainer.json share. */
#pragma once

#include "cli/import/json.h"

typedef struct {
    Draft *draft;
    GHashTable *variables; /* those of containerEnv, in the form USE_VARIABLE */
    size_t expanded;       /* bytes so far, since references can multiply a file's size */
    bool names_project;
} Container;

typedef enum {
    USE_IMAGE,
    USE_VARIABLE, /* the result has a template's specifiers, so a percent sign is doubled */
    USE_SCRIPT,
    USE_ARGUMENT,
} TextUse;

/* Resolves the ${...} in text, without looking at any variable of the host. NULL after a note that says why not. */
char *container_expand(Container *container, const char *place, const char *text, TextUse use);
/* Fails if container_expand() gave up because there was too much text. */
bool container_check_size(const Container *container, GError **error);
/* Whether text can stand in a line of the template, and reach a terminal, as it is. */
bool text_fits_line(const char *text);

/* Each takes its own keys from the top of the file. */
bool container_read_environment(Container *container, json_object *root, GError **error);
bool container_read_ports(Draft *draft, json_object *root, GError **error);
bool container_read_commands(Container *container, json_object *root, GError **error);
