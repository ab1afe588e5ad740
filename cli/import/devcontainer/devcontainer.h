/* Reads a devcontainer.json in two steps: what its container is made from, and then, with what the image and the
 * features add, the lines of a template. */
#pragma once

#include "cli/import/json.h"

typedef struct {
    Draft *draft;
    json_object *root;
    char *folder; /* where the file's relative paths start */
    char *id;     /* ${devcontainerId} */
    char *name;   /* for the template, and the image if it is built */

    /* One of these three is set. Paths are real, and in the project. */
    char *image;
    char *dockerfile;
    GPtrArray *compose_files;
    char *context;
    char *target;
    GPtrArray *build_args;
    bool is_built; /* from a Dockerfile, or to add features */

    /* What is known before container_translate(). */
    json_object *entries; /* of the image's label or the features; the file joins them last */
    GStrv image_env;
    char *image_user;    /* NULL while the image is unknown */
    GPtrArray *installs; /* with Compose, the commands that install features */
    bool always_links;   /* a script may name /workspaces even if the file doesn't */

    char *user;             /* remoteUser; NULL if unknown */
    char *mount_point;      /* where a container would have the project */
    char *linked;           /* the project, or the part of it that is mounted there */
    char *working_folder;   /* the place of workspaceFolder in the sandbox, or with Compose in the container */
    GPtrArray *volumes;     /* names and paths in turn */
    GPtrArray *forwards;    /* with Compose, commands that forward ports */
    GString *exports;       /* with Compose, shell commands that set the variables */
    GString *scripts;       /* every command's text */
    GHashTable *variables;  /* those of containerEnv, in the form USE_VARIABLE */
    unsigned first_command; /* the index of the first line that has one of the file's own commands */
    size_t expanded;        /* bytes so far, since references can multiply a file's size */
    bool names_project;
} Container;

/* The folder that holds .devcontainer or .devcontainer.json; NULL for a file that is elsewhere. */
char *container_find_project(const char *path);
bool container_open(Container *container, Draft *draft, json_object *root, GError **error);
/* Takes the account, variables and label from a stored image's description. */
void container_learn_image(Container *container, GVariant *image);
/* image is the name for Image=. */
bool container_translate(Container *container, const char *image, GError **error);
void container_clear(Container *container);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Container, container_clear)

/* The real path of something that the file names, which must exist in the project. */
char *container_locate(const Container *container, const char *place, const char *text, GError **error);
/* Adds the entries of a devcontainer.metadata label to an array. */
void label_parse(const char *label, json_object *entries);
/* The text of the last entry that has the key; NULL if none does. */
const char *entries_find(json_object *entries, const char *key);
/* Whether it can be a user's name or ID, with or without a group. */
bool text_is_account(const char *text);
/* The account that a feature is told of, as remoteUser or else as containerUser. */
char *container_find_user(Container *container, bool remote);

typedef enum {
    USE_IMAGE,
    USE_VARIABLE, /* the result has a template's specifiers, so a percent sign is doubled */
    USE_SCRIPT,
    USE_ARGUMENT,
    USE_VALUE, /* no shell reads it */
    USE_WORD,  /* the result is one word of a shell in the container */
} TextUse;

/* Resolves the ${...} in text, without looking at any variable of the host. NULL after a note that says why not. */
char *container_expand(Container *container, const char *place, const char *text, TextUse use);
/* Fails if container_expand() gave up because there was too much text. */
bool container_check_size(const Container *container, GError **error);
/* Whether text can stand in a line of the template, and reach a terminal, as it is. */
bool text_fits_line(const char *text);
/* Adds KEY=COMMAND, where the words are the command's. */
void container_add_command(Container *container, const char *key, const char *const *words);
/* What a note calls one of an entry's keys. */
char *entry_place(const Container *container, json_object *entry, const char *key);

/* The parts of container_translate(). Each takes its own keys from the entries. */
bool container_read_places(Container *container, GError **error);
bool container_read_compose(Container *container, GError **error);
bool container_read_environment(Container *container, GError **error);
bool container_read_ports(Container *container, GError **error);
bool container_read_commands(Container *container, GError **error);
