/* Turns structs into dictionaries and back, by a table of their fields. A key that the table doesn't list is kept, so
 * what a later release has stored survives a save.
 *
 * Every such struct begins with a Coded, and is reference counted. A list in one is never NULL. */
#pragma once

#include "common/base/dict.h"

/* Each gives the member's C type, and the type in a dictionary. */
typedef enum {
    FIELD_FLAG,       /* bool: b */
    FIELD_NUMBER,     /* guint64 or gint64: t */
    FIELD_TEXT,       /* char *, or NULL: s */
    FIELD_BYTES,      /* char *, or NULL: ay */
    FIELD_TEXTS,      /* GPtrArray * of char *: as */
    FIELD_BYTES_LIST, /* GPtrArray * of char *: aay */
    FIELD_VALUE,      /* GVariant *, or NULL: any */
    FIELD_DICT,       /* GVariant *, or NULL: a{sv} */
    FIELD_DICTS,      /* GPtrArray * of GVariant *: aa{sv} */
    FIELD_STRUCT,     /* a pointer to a struct, or unless it is required, NULL: a{sv} */
    FIELD_STRUCTS,    /* GPtrArray * of those: aa{sv} */
} FieldType;

typedef struct Schema Schema;

typedef struct {
    const char *key;
    FieldType type;
    size_t offset;
    bool required;
    const Schema *schema; /* of the structs in it */
} Field;

#define FIELDS_LIMIT 128

struct Schema {
    size_t size;
    const Field *fields; /* up to one with a NULL key */
};

typedef struct {
    const Schema *schema;
    GPtrArray *unknown;               /* the entries that no field took; may be NULL */
    guint8 present[FIELDS_LIMIT / 8]; /* the fields that were read, which are written even if they are empty */
} Coded;

/* Empty, as is each required struct in it. */
void *coded_new(const Schema *schema);
/* Fails if a required key is missing, or a known one has another type. */
void *coded_decode(const Schema *schema, GVariant *dict, GError **error);
/* Floating. */
GVariant *coded_encode(const void *object);
/* The copy has lists of its own, and shares the structs in it. */
void *coded_copy(const void *object);
void *coded_ref(const void *object);
void coded_unref(void *object);

/* These go by a list of keys, or with NULL, by all fields. Both structs have the same schema. */
void coded_assign(void *object, const void *source, const char *const *keys);
bool coded_equal(const void *a, const void *b, const char *const *keys);

/* Lists of structs. */
GPtrArray *coded_list_new(void);
GPtrArray *coded_list_copy(GPtrArray *list);
/* A floating aa{sv}. */
GVariant *coded_list_encode(GPtrArray *list);

/* Each replaces a member, and frees what it had. The first sinks the value, and the second takes the list. */
void value_set(GVariant **member, GVariant *value);
void list_take(GPtrArray **member, GPtrArray *list);
/* The same for the address of a pointer to a struct. It takes a reference to object, which may be NULL. */
void coded_set(void *member, const void *object);
