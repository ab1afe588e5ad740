#include "helpers/serve/entries.h"

#include "helpers/serve/command.h"

#include <sys/stat.h>

#define ENTRIES_LIMIT 100000

enum {
    FIELD_MODE,
    FIELD_TARGET_MODE,
    FIELD_SIZE,
    FIELD_OWNER,
    FIELD_GROUP,
    FIELD_SECONDS,
    FIELD_NANOSECONDS,
    FIELDS
};

static json_object *account_name(gint64 id, guint64 ours) {
    g_autofree char *number = g_strdup_printf("%" G_GINT64_FORMAT, id);
    return string_new(id == (gint64)ours ? "user" : id == 0 ? "root" : number);
}

static json_object *permissions_show(gint64 mode) {
    char text[] = "-rwxrwxrwx";
    if (S_ISDIR(mode) || S_ISLNK(mode))
        text[0] = S_ISDIR(mode) ? 'd' : 'L';
    for (int bit = 0; bit < 9; bit++)
        if (!(mode & (0400 >> bit)))
            text[1 + bit] = '-';
    return string_new(text);
}

/* A link has the type of what it leads to, as in E2B. */
static json_object *entry_new(const char *top, const char *record, const char *target) {
    gint64 fields[FIELDS];
    for (int i = 0; i < FIELDS; i++)
        fields[i] = g_ascii_strtoll(record, (char **)&record, 10);
    g_autofree char *path = g_build_filename(top, *record == '/' ? record + 1 : "", NULL);
    g_autofree char *name = g_path_get_basename(path);
    gint64 mode = fields[FIELD_TARGET_MODE];
    const char *type = S_ISDIR(mode) ? "FILE_TYPE_DIRECTORY" : S_ISLNK(mode) ? "FILE_TYPE_SYMLINK" : "FILE_TYPE_FILE";
    g_autofree char *size = g_strdup_printf("%" G_GINT64_FORMAT, fields[FIELD_SIZE]);
    return object_new("name", string_new(name), "type", string_new(type), "path", string_new(path), "size",
                      string_new(size), "mode", json_object_new_int64(mode & 0777), "permissions",
                      permissions_show(fields[FIELD_MODE]), "owner", account_name(fields[FIELD_OWNER], getuid()),
                      "group", account_name(fields[FIELD_GROUP], getgid()), "modifiedTime",
                      time_new(fields[FIELD_SECONDS], (unsigned)fields[FIELD_NANOSECONDS]), "symlinkTarget",
                      *target ? string_new(target) : NULL, NULL);
}

static bool job_call(const Call *call, const char *const *words, GString *output, GError **error) {
    return job_run(call->box, call->user, words, call->exchange->client, output, error);
}

/* With a depth of 0 the path itself, and otherwise what is in it. */
static json_object *entries_read(const Call *call, const char *path, gint64 depth, GError **error) {
    g_autofree char *levels = g_strdup_printf("%" G_GINT64_FORMAT, depth);
    g_autoptr(GString) output = g_string_new(NULL);
    if (!job_call(call, STRV("describe", path, levels), output, error))
        return NULL;
    g_autoptr(json_object) entries = json_object_new_array();
    for (const char *record = output->str, *end = record + output->len; record + strlen(record) < end;) {
        const char *target = record + strlen(record) + 1;
        if (json_object_array_length(entries) >= (depth > 0 ? ENTRIES_LIMIT : 1)) {
            failure_format(error, 413, "the listing has over %d entries: ask for less depth", ENTRIES_LIMIT);
            return NULL;
        }
        json_object_array_add(entries, entry_new(path, record, target));
        record = MIN(end, target + strlen(target) + 1);
    }
    return g_steal_pointer(&entries);
}

static json_object *entry_answer(const Call *call, const char *path, GError **error) {
    g_autoptr(json_object) entries = entries_read(call, path, 0, error);
    return entries ? object_new("entry", json_object_get(json_object_array_get_idx(entries, 0)), NULL) : NULL;
}

static json_object *stat_answer(const Call *call, GError **error) {
    g_autofree char *path = path_resolve(member_text(call->request, "path"));
    return entry_answer(call, path, error);
}

static json_object *list_answer(const Call *call, GError **error) {
    g_autofree char *path = path_resolve(member_text(call->request, "path"));
    json_object *entries = entries_read(call, path, MAX(member_number(call->request, "depth", 1), 1), error);
    return entries ? object_new("entries", entries, NULL) : NULL;
}

static json_object *make_answer(const Call *call, GError **error) {
    g_autofree char *path = path_resolve(member_text(call->request, "path"));
    g_autoptr(json_object) existing = entry_answer(call, path, NULL);
    if (str_equal(member_text(member_get(existing, "entry"), "type"), "FILE_TYPE_DIRECTORY")) {
        failure_format(error, 409, "the folder %s already exists", path);
        return NULL;
    }
    if (!job_call(call, STRV("mkdir", path), NULL, error))
        return NULL;
    return entry_answer(call, path, error);
}

/* A path that is left out means the home, which no client can have meant to move or delete. */
static char *path_require(const Call *call, const char *key, GError **error) {
    const char *path = member_text(call->request, key);
    if (path && *path)
        return path_resolve(path);
    failure_format(error, 400, "'%s' is empty", key);
    return NULL;
}

static json_object *move_answer(const Call *call, GError **error) {
    g_autofree char *source = path_require(call, "source", error);
    g_autofree char *destination = source ? path_require(call, "destination", error) : NULL;
    if (!destination)
        return NULL;
    g_autofree char *folder = g_path_get_dirname(destination);
    if (!job_call(call, STRV("mkdir", folder), NULL, error))
        return NULL;
    if (!job_call(call, STRV("move", source, destination), NULL, error))
        return NULL;
    return entry_answer(call, destination, error);
}

static json_object *remove_answer(const Call *call, GError **error) {
    g_autofree char *path = path_require(call, "path", error);
    g_autoptr(GError) failure = NULL;
    if (!path)
        return NULL;
    if (job_call(call, STRV("remove-tree", path), NULL, &failure) || failure_status(failure) == 404)
        return object_new(NULL);
    error_move(error, &failure);
    return NULL;
}

const Method entry_methods[] = {
    {"/filesystem.Filesystem/Stat", .answer = stat_answer},
    {"/filesystem.Filesystem/ListDir", .answer = list_answer},
    {"/filesystem.Filesystem/MakeDir", .answer = make_answer},
    {"/filesystem.Filesystem/Move", .answer = move_answer},
    {"/filesystem.Filesystem/Remove", .answer = remove_answer},
    {NULL},
};
