#include "helpers/worker/log-overflow.h"

#include <sys/stat.h>

void overflow_reader_init(OverflowReader *reader, uid_t user, AuditClass class, char **matches) {
    *reader = (OverflowReader){user, class, list_new()};
    /* No value can hold one of these, since its quotes would be escaped. */
    for (; *matches; matches++) {
        g_auto(GStrv) halves = g_strsplit(*matches, "=", 2);
        g_autofree char *value = g_strescape(halves[1], NULL);
        g_ptr_array_add(reader->needles, g_strdup_printf("\"%s\":\"%s\"", halves[0], value));
    }
}

static void part_close(FILE **part) {
    if (*part)
        (void)fclose(g_steal_pointer(part));
}

void overflow_reader_clear(OverflowReader *reader) {
    g_clear_pointer(&reader->needles, g_ptr_array_unref);
    part_close(&reader->part);
}

static bool line_matches(const char *line, GPtrArray *needles) {
    for (unsigned i = 0; i < needles->len; i++)
        if (!strstr(line, needles->pdata[i]))
            return false;
    return true;
}

static json_object *part_read(const OverflowReader *reader) {
    g_autofree char *line = NULL;
    size_t room = 0;
    if (!reader->part)
        return NULL;
    clearerr(reader->part);
    for (ssize_t size; (size = getline(&line, &room, reader->part)) > 0;) {
        /* The daemon is still writing it. */
        if (line[size - 1] != '\n') {
            (void)fseeko(reader->part, -size, SEEK_CUR);
            return NULL;
        }
        json_object *fields = line_matches(line, reader->needles) ? json_tokener_parse(line) : NULL;
        if (json_object_is_type(fields, json_type_object))
            return fields;
        json_object_put(fields);
    }
    return NULL;
}

static FILE *part_open(const OverflowReader *reader, const char *which) {
    g_autofree char *path = overflow_path(reader->user, reader->class, which);
    return fopen(path, "re");
}

static bool parts_are_same(FILE *a, FILE *b) {
    struct stat first;
    struct stat second;
    return a && b && fstat(fileno(a), &first) == 0 && fstat(fileno(b), &second) == 0 && first.st_ino == second.st_ino;
}

/* The oldest part after the one that is open. NULL if there is none. */
static FILE *successor_open(const OverflowReader *reader) {
    /* In this order, so that a rotation in between skips no part. */
    __attribute__((cleanup(part_close))) FILE *newer = part_open(reader, OVERFLOW_PART);
    __attribute__((cleanup(part_close))) FILE *older = part_open(reader, OVERFLOW_OLD_PART);
    if (parts_are_same(newer, reader->part))
        return NULL;
    if (older && !parts_are_same(older, reader->part))
        return g_steal_pointer(&older);
    return g_steal_pointer(&newer);
}

json_object *overflow_reader_next(OverflowReader *reader) {
    for (;;) {
        json_object *fields = part_read(reader);
        if (fields)
            return fields;
        __attribute__((cleanup(part_close))) FILE *successor = successor_open(reader);
        if (!successor)
            return NULL;
        /* Only now is it certain that the open part will not grow. */
        fields = part_read(reader);
        if (fields)
            return fields;
        part_close(&reader->part);
        reader->part = g_steal_pointer(&successor);
    }
}
