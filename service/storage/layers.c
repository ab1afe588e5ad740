#include "service/storage/layers.h"

#include "common/base/text.h"
#include "service/model/store.h"
#include "service/storage/disk.h"

/* The number is the format's version. */
#define LAYERS_FOLDER STATE_FOLDER "/layers-1"
#define NAME_LENGTH 10
#define PINS_NAME "pins"
#define PINS_HEADER "sandboxd pins 1\n"
#define PINS_SIZE_LIMIT ((size_t)8 << 20)
#define PINS_LIMIT 2048
/* A long hold must not become a way round UserDiskMax=. */
#define LEAVING_PATIENCE (60 * SECONDS)

struct LayerHold {
    uid_t owner;
    unsigned holds;
    bool untidy;
    GPtrArray *given_up; /* by the trash, since the last collection; may be NULL */
    gint64 given_up_until;
    GVariant *pins; /* NULL if they can't be read */
    FiberLock saving;
};

char *layer_path(uid_t owner, const char *name) {
    return g_strdup_printf(LAYERS_FOLDER "/%u/%s", owner, name);
}

char *layer_name_new(void) {
    g_autofree char *id = id_generate();
    return g_strndup(id, NAME_LENGTH);
}

static LayerHold *account_of(uid_t owner) {
    static GHashTable *accounts;
    accounts = accounts ? accounts : g_hash_table_new(NULL, NULL);
    LayerHold *account = g_hash_table_lookup(accounts, GUINT_TO_POINTER(owner));
    if (account)
        return account;
    g_autofree char *path = layer_path(owner, PINS_NAME);
    g_autoptr(GString) text = file_read(AT_FDCWD, path, PINS_SIZE_LIMIT);
    bool none = !text && errno == ENOENT;
    account = g_memdup2(&(LayerHold){.owner = owner}, sizeof(LayerHold));
    if (none || (text && g_str_has_prefix(text->str, PINS_HEADER)))
        account->pins =
            g_variant_parse(G_VARIANT_TYPE_VARDICT, none ? "{}" : text->str + strlen(PINS_HEADER), NULL, NULL, NULL);
    g_hash_table_insert(accounts, GUINT_TO_POINTER(owner), account);
    return account;
}

LayerHold *layers_hold(uid_t owner) {
    account_of(owner)->holds++;
    return account_of(owner);
}

void layers_release(LayerHold *hold) {
    if (--hold->holds == 0 && hold->untidy)
        layers_collect(hold->owner);
}

typedef struct {
    char *folder;
    char *text; /* NULL to write out the whole file system */
    GError *error;
} Write;

static void write_run(void *data) {
    Write *write = data;
    auto_fd int folder = g_mkdir_with_parents(write->folder, 0700) < 0 ? -1 : open(write->folder, O_RDONLY | O_CLOEXEC);
    if (folder < 0 || (!write->text && syncfs(folder) < 0))
        error_format_errno(&write->error, "cannot write %s", write->folder);
    else if (write->text)
        file_replace(write->folder, PINS_NAME, write->text, strlen(write->text), &write->error);
}

static bool folder_write(uid_t owner, char *text, GError **error) {
    g_autofree char *folder = layer_path(owner, "");
    Write write = {folder, text, NULL};
    fiber_offload(write_run, &write);
    if (write.error)
        return error_move(error, &write.error);
    return true;
}

bool layers_sync(uid_t owner, GError **error) {
    return folder_write(owner, NULL, error);
}

static bool layers_exist(uid_t owner, GVariant *dict, const char *key) {
    g_auto(GStrv) layers = dict_strings(dict, key);
    bool whole = layers[0] != NULL;
    for (char **layer = layers; whole && *layer; layer++) {
        g_autofree char *path = layer_path(owner, *layer);
        whole = access(path, F_OK) == 0;
    }
    return whole;
}

static bool pin_is_whole(uid_t owner, GVariant *pin) {
    g_autoptr(GVariant) image = dict_child(pin, "image");
    /* With "boot", release 0.1.0 marked layers that were not on the disk yet. */
    return !dict_has(pin, "boot") && layers_exist(owner, pin, "layers") &&
           (!dict_has(image, "seed") || layers_exist(owner, image, "seed"));
}

GVariant *pin_get(uid_t owner, const char *key) {
    g_autoptr(GVariant) pin = dict_child(account_of(owner)->pins, key);
    return pin_is_whole(owner, pin) ? g_steal_pointer(&pin) : NULL;
}

GPtrArray *pin_keys(uid_t owner) {
    GVariant *pins = account_of(owner)->pins;
    GPtrArray *keys = list_new();
    for (size_t i = 0; pins && i < g_variant_n_children(pins); i++) {
        char *key = NULL;
        g_variant_get_child(pins, i, "{sv}", &key, NULL);
        g_ptr_array_add(keys, key);
    }
    list_sort(keys);
    return keys;
}

bool pin_set(uid_t owner, const char *key, GVariant *given, GError **error) {
    LayerHold *account = account_of(owner);
    g_autoptr(GVariant) pin = given ? g_variant_ref_sink(given) : NULL;
    g_autoptr(FiberLock) held = fiber_lock(&account->saving);
    g_auto(GVariantDict) pins = G_VARIANT_DICT_INIT(NULL);
    size_t count = 0;
    if (!account->pins)
        return error_set(error, ERROR_FAILED, "the list of your saved layers is damaged, or from a newer release");
    for (size_t i = 0; i < g_variant_n_children(account->pins); i++) {
        g_autofree char *name = NULL;
        g_autoptr(GVariant) other = NULL;
        g_variant_get_child(account->pins, i, "{sv}", &name, &other);
        if (!str_equal(name, key) && (dict_number(other, "expires") == PIN_FOREVER || pin_is_whole(owner, other)) &&
            ++count)
            g_variant_dict_insert_value(&pins, name, other);
    }
    if (pin && count >= PINS_LIMIT)
        return error_set(error, ERROR_LIMIT, "you have %d saved and cached layers, which is the limit", PINS_LIMIT);
    if (pin)
        g_variant_dict_insert_value(&pins, key, pin);
    g_autoptr(GVariant) all = g_variant_ref_sink(g_variant_dict_end(&pins));
    g_autofree char *printed = g_variant_print(all, true);
    g_autofree char *text = g_strconcat(PINS_HEADER, printed, "\n", NULL);
    if (strlen(text) >= PINS_SIZE_LIMIT)
        return error_set(error, ERROR_LIMIT, "the list of your images and saved layers is full: remove some");
    if (!folder_write(owner, text, error))
        return false;
    g_variant_unref(account->pins);
    account->pins = g_steal_pointer(&all);
    return true;
}

/* Each marks the layers that its argument names. */
static void names_mark(GPtrArray *names, GHashTable *used) {
    for (unsigned i = 0; i < names->len; i++)
        g_hash_table_add(used, g_strdup(names->pdata[i]));
}

/* For a pin or an image. */
static void stack_mark(GVariant *dict, GHashTable *used) {
    for (const char *const *key = STRV("layers", "seed"); *key; key++) {
        g_auto(GStrv) names = dict_strings(dict, *key);
        for (char **name = names; *name; name++)
            g_hash_table_add(used, g_strdup(*name));
    }
}

static void trees_mark(GPtrArray *trees, GHashTable *used) {
    for (unsigned i = 0; i < trees->len; i++) {
        const Tree *tree = trees->pdata[i];
        names_mark(tree->layers, used);
        names_mark(tree->base, used);
        names_mark(tree->earlier_base, used);
    }
}

static void memory_mark(const Memory *memory, GHashTable *used) {
    if (memory)
        g_hash_table_add(used, g_strdup(memory->layer));
}

static void record_mark(const Record *record, GHashTable *used) {
    names_mark(record->seed, used);
    names_mark(record->applying, used);
    stack_mark(record->image, used);
    trees_mark(record->trees, used);
    memory_mark(record->memory, used);
    for (unsigned i = 0; i < record->snapshots->len; i++) {
        const Snapshot *snapshot = record->snapshots->pdata[i];
        trees_mark(snapshot->trees, used);
        memory_mark(snapshot->memory, used);
    }
}

GStrv layers_named_by(const Record *record) {
    g_autoptr(GHashTable) used = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    record_mark(record, used);
    g_autofree char **names = (char **)g_hash_table_get_keys_as_array(used, NULL);
    return g_strdupv(names);
}

static bool trash_mark(uid_t owner, const TrashEntry *except, GHashTable *used) {
    g_autoptr(GPtrArray) entries = trash_entries_of(owner);
    for (unsigned i = 0; i < entries->len; i++) {
        const TrashEntry *entry = entries->pdata[i];
        if (!entry->layers)
            return false;
        for (char **name = entry->layers; entry != except && *name; name++)
            g_hash_table_add(used, g_strdup(*name));
    }
    return true;
}

/* A cache doesn't keep the image that it was made on, so the lasting pins must be marked first. */
static void pins_mark(GVariant *pins, bool lasting, GHashTable *used) {
    for (size_t i = 0; pins && i < g_variant_n_children(pins); i++) {
        g_autoptr(GVariant) pin = NULL;
        g_variant_get_child(pins, i, "{sv}", NULL, &pin);
        g_autoptr(GVariant) image = dict_child(pin, "image");
        g_auto(GStrv) below = dict_strings(image, "layers");
        guint64 expires = dict_number(pin, "expires");
        bool cached =
            expires > (guint64)(g_get_real_time() / SECONDS) && (!below[0] || g_hash_table_contains(used, below[0]));
        if (lasting ? expires != PIN_FOREVER : !cached)
            continue;
        stack_mark(pin, used);
        stack_mark(image, used);
    }
}

/* NULL if a damaged record may name any of them. */
static GHashTable *layers_in_use(const LayerHold *account, const TrashEntry *except) {
    g_autoptr(GHashTable) used = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) sandboxes = sandboxes_of(account->owner);
    for (unsigned i = 0; i < sandboxes->len; i++) {
        const Sandbox *sandbox = sandboxes->pdata[i];
        if (sandbox->state == STATE_DAMAGED)
            return NULL;
        record_mark(sandbox->record, used);
    }
    if (!trash_mark(account->owner, except, used))
        return NULL;
    pins_mark(account->pins, true, used);
    pins_mark(account->pins, false, used);
    return account->pins ? g_steal_pointer(&used) : NULL;
}

static GPtrArray *unused_among(uid_t owner, const char *const *names, const TrashEntry *except) {
    g_autoptr(GHashTable) used = names && names[0] ? layers_in_use(account_of(owner), except) : NULL;
    GPtrArray *paths = list_new();
    for (; used && *names; names++)
        if (!g_hash_table_contains(used, *names))
            g_ptr_array_add(paths, layer_path(owner, *names));
    return paths;
}

GPtrArray *layers_kept_only_by(const TrashEntry *entry) {
    return unused_among(entry->owner, (const char *const *)entry->layers, entry);
}

void layers_give_up(uid_t owner, const char *const *names) {
    LayerHold *account = account_of(owner);
    if (!account->given_up) {
        account->given_up = list_new();
        account->given_up_until = deadline_in(LEAVING_PATIENCE);
    }
    for (; names && *names; names++)
        list_add_unique(account->given_up, *names);
}

GPtrArray *layers_leaving(uid_t owner) {
    const LayerHold *account = account_of(owner);
    if (!account->given_up || deadline_passed(account->given_up_until))
        return list_new();
    return unused_among(owner, list_strv(account->given_up), NULL);
}

void layers_collect(uid_t owner) {
    LayerHold *account = account_of(owner);
    g_autofree char *folder = layer_path(owner, "");
    account->untidy = account->holds > 0;
    g_autoptr(GDir) listing = account->untidy ? NULL : g_dir_open(folder, 0, NULL);
    g_autoptr(GHashTable) used = listing ? layers_in_use(account, NULL) : NULL;
    bool any = false;
    if (!account->untidy)
        g_clear_pointer(&account->given_up, g_ptr_array_unref);
    for (const char *name; used && (name = g_dir_read_name(listing));) {
        g_autofree char *layer = g_strndup(name, NAME_LENGTH);
        g_autofree char *path = layer_path(owner, name);
        if (strspn(name, "0123456789abcdef") == NAME_LENGTH &&
            (!g_hash_table_contains(used, layer) || g_str_has_suffix(name, ".draft")))
            any = (unlink(path) < 0 && store_throw_away(path, NULL)) || any;
    }
    disk_volumes_changed(owner);
    if (any)
        store_delete_queued();
}

void layers_collect_all(void) {
    g_autoptr(GDir) users = g_dir_open(LAYERS_FOLDER, 0, NULL);
    guint64 uid = 0;
    for (const char *name; users && (name = g_dir_read_name(users));)
        if (text_to_number(name, G_MAXUINT32 - 1, &uid))
            layers_collect((uid_t)uid);
}
