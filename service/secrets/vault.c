#include "service/secrets/vault.h"

#include "common/base/fiber.h"
#include "common/base/text.h"

/* A file for each, named NAME.secret: this line, and then the entry in GVariant's text form. */
#define VAULT_FOLDER STATE_FOLDER "/secrets"
#define MAGIC "sandboxd secret 1\n"
#define SUFFIX ".secret"
#define FILE_LIMIT ((size_t)1 << 20)
#define SECRETS_PER_USER 256

static FiberLock writing;

static GVariant *entry_load(const char *path, const char *name) {
    g_autoptr(GString) text = file_read(AT_FDCWD, path, FILE_LIMIT);
    g_autoptr(GVariant) entry =
        text && g_str_has_prefix(text->str, MAGIC)
            ? g_variant_parse(G_VARIANT_TYPE_VARDICT, text->str + strlen(MAGIC), NULL, NULL, NULL)
            : NULL;
    if (str_equal(dict_string(entry, "name"), name) && dict_string(entry, "sealed"))
        return g_steal_pointer(&entry);
    return g_variant_ref_sink(
        dict_new("name", value_text(name), "problem", value_text("it is damaged, or from a newer sandboxd"), NULL));
}

static GHashTable *entries_of(uid_t owner) {
    static GHashTable *users;
    users = users ? users : g_hash_table_new(NULL, NULL);
    GHashTable *entries = g_hash_table_lookup(users, GUINT_TO_POINTER(owner));
    if (entries)
        return entries;
    entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_variant_unref);
    g_hash_table_insert(users, GUINT_TO_POINTER(owner), entries);
    g_autofree char *folder = g_strdup_printf(VAULT_FOLDER "/%u", owner);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *file; listing && (file = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, file, NULL);
        char *name = g_str_has_suffix(file, SUFFIX) ? g_strndup(file, strlen(file) - strlen(SUFFIX)) : NULL;
        if (name)
            g_hash_table_insert(entries, name, entry_load(path, name));
    }
    return entries;
}

GVariant *vault_get(uid_t owner, const char *name) {
    return g_hash_table_lookup(entries_of(owner), name);
}

/* A name that is not one of the user's may be a key, given by mistake, so it is not repeated. */
static bool absence_explain(const char *name, GError **error) {
    bool is_word = text_is_name(name) && strlen(name) <= 20;
    return error_set(error, ERROR_NOT_FOUND, "you have no secret %s%s%s: `sandboxctl secret set %s` stores one",
                     is_word ? "named '" : "of that name", is_word ? name : "", is_word ? "'" : "",
                     is_word ? name : "NAME");
}

bool vault_check(uid_t owner, const char *name, GError **error) {
    GVariant *entry = vault_get(owner, name);
    return entry ? !dict_has(entry, "problem") ||
                       error_set(error, ERROR_FAILED, "cannot use the secret '%s': %s; set it again", name,
                                 dict_string(entry, "problem"))
                 : absence_explain(name, error);
}

GPtrArray *vault_list(uid_t owner) {
    g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(entries_of(owner)), (GCompareFunc)strcmp);
    GPtrArray *entries = dicts_new();
    for (GList *link = names; link; link = link->next)
        dicts_add(entries, vault_get(owner, link->data));
    return entries;
}

typedef struct {
    uid_t owner;
    const char *name;
    const char *text; /* NULL to remove it */
    GError *error;
} Write;

static bool folder_sync(const char *folder) {
    auto_fd int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && fsync(fd) == 0;
}

static void write_run(void *data) {
    Write *write = data;
    g_autofree char *folder = g_strdup_printf(VAULT_FOLDER "/%u", write->owner);
    g_autofree char *file = g_strconcat(write->name, SUFFIX, NULL);
    g_autofree char *path = g_build_filename(folder, file, NULL);
    if (g_mkdir_with_parents(folder, 0700) < 0 || !folder_sync(VAULT_FOLDER) || !folder_sync(STATE_FOLDER) ||
        (!write->text && ((unlink(path) < 0 && errno != ENOENT) || !folder_sync(folder))))
        error_format_errno(&write->error, "cannot change %s", path);
    else if (write->text)
        file_replace(folder, file, write->text, strlen(write->text), &write->error);
}

static bool entry_write(Write write, GError **error) {
    fiber_offload(write_run, &write);
    if (write.error)
        return error_move(error, &write.error);
    return true;
}

bool vault_put(uid_t owner, GVariant *entry, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&writing);
    const char *name = dict_string(entry, "name");
    g_autofree char *printed = g_variant_print(entry, true);
    g_autofree char *text = g_strconcat(MAGIC, printed, "\n", NULL);
    if (!vault_get(owner, name) && g_hash_table_size(entries_of(owner)) >= SECRETS_PER_USER)
        return error_set(error, ERROR_LIMIT, "you have %d secrets, which is the limit: remove some", SECRETS_PER_USER);
    if (!entry_write((Write){owner, name, text}, error))
        return false;
    g_hash_table_insert(entries_of(owner), g_strdup(name), g_variant_ref(entry));
    return true;
}

bool vault_remove(uid_t owner, const char *name, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&writing);
    if (!vault_get(owner, name))
        return absence_explain(name, error);
    return entry_write((Write){owner, name}, error) && g_hash_table_remove(entries_of(owner), name);
}
