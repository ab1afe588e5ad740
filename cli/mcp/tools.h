/* The tools of `sandboxctl mcp`. One table gives both their schemas and the checks of their arguments. */
#pragma once

#include "cli/import/json.h"

typedef enum {
    PARAMETER_WORD, /* text that can be a program's argument: not empty, and with no NUL */
    PARAMETER_DATA, /* any text; read it with dict_blob() */
    PARAMETER_NUMBER,
} ParameterKind;

typedef struct {
    const char *name;
    ParameterKind kind;
    bool required;
    guint64 least; /* of a number */
    guint64 most;  /* of a number, or of the bytes of text */
    const char *description;
} Parameter;

typedef enum {
    EFFECT_READS,
    EFFECT_ADDS,
    EFFECT_CHANGES,
    EFFECT_FORKS, /* its result has "fork", which describes the new sandbox */
} Effect;

/* Returns a floating dictionary. It may block, and what it prints on stderr reaches the model as notes. */
typedef GVariant *ToolFunc(GVariant *sandbox, GVariant *arguments, GError **error);

typedef struct {
    const char *name;
    const char *description;
    Effect effect;
    ToolFunc *run;
    const Parameter *parameters; /* up to one without a name */
} Tool;

const Tool *tool_find(const char *name);
/* A floating list, as tools/list gives it. */
GVariant *tools_describe(void);
/* The arguments as a dictionary, if the tool takes exactly these. */
GVariant *tool_arguments(const Tool *tool, json_object *given, GError **error);
