#include "service/model/store.h"

#include "common/base/path.h"
#include "common/base/text.h"
#include "service/model/hosts.h"
#include "service/model/workers.h"

#include <sys/stat.h>

#define RECORD_VERSION 3
#define RECORD_MAGIC "sandboxd record "
#define RECORD_LIMIT ((size_t)32 << 20)
#define SAVE_DELAY_SECONDS 30
#define USERS_FOLDER STATE_FOLDER "/users"
#define QUEUE_FOLDER STATE_FOLDER "/deleting"
#define UNCLAIMED_MARK "unclaimed"
/* Where release 0.1.0 had that queue. */
#define OLD_QUEUE_FOLDER STATE_FOLDER "/trash"

/* The paths in the queue that a fiber is deleting. */
static GPtrArray *claimed;

bool store_init(GError **error) {
    /* A home belongs to its user, so only the modes above it keep that user, and set-id files, away from it. */
    for (const char *const *folder = STRV(STATE_FOLDER, USERS_FOLDER, QUEUE_FOLDER, RUN_FOLDER); *folder; folder++)
        if (g_mkdir_with_parents(*folder, 0700) < 0 || chmod(*folder, 0700) < 0)
            return error_errno(error, "cannot make %s", *folder);
    claimed = g_ptr_array_new();
    store_throw_away(OLD_QUEUE_FOLDER, NULL);
    return true;
}

/* The first line has the format's version and the checksum of the rest, which is a dictionary in GVariant's text form.
 */
static Record *record_parse(const char *text, GError **error) {
    const char *body = strchr(text, '\n');
    g_autofree char *header =
        body && g_str_has_prefix(text, RECORD_MAGIC) ? g_strndup(text, (size_t)(body++ - text)) : NULL;
    g_auto(GStrv) words = header ? g_strsplit(header + strlen(RECORD_MAGIC), " ", 2) : NULL;
    guint64 version = 0;
    if (words && text_to_number(words[0], G_MAXUINT, &version) && version > RECORD_VERSION) {
        error_format(error, ERROR_UNSUPPORTED, "it was written by a newer sandboxd (format %u)", (unsigned)version);
        return NULL;
    }
    g_autofree char *checksum = version > 0 ? g_compute_checksum_for_string(G_CHECKSUM_SHA256, body, -1) : NULL;
    g_autoptr(GVariant) stored = checksum && str_equal(words[1], checksum)
                                     ? g_variant_parse(G_VARIANT_TYPE_VARDICT, body, NULL, NULL, NULL)
                                     : NULL;
    g_autoptr(Record) record = stored ? coded_decode(&record_schema, stored, error) : NULL;
    if (stored && (!record || !plan_check_isolation(record->plan, error))) {
        g_prefix_error(error, "its contents are damaged: ");
        return NULL;
    }
    if (record && text_is_name(record->name) && path_is_clean(record->workspace))
        return g_steal_pointer(&record);
    error_format(error, ERROR_FAILED, "its contents are damaged");
    return NULL;
}

Record *store_read_record(const char *folder, GError **error) {
    g_autofree char *path = g_build_filename(folder, "record", NULL);
    g_autoptr(GString) text = file_read(AT_FDCWD, path, RECORD_LIMIT);
    if (text)
        return record_parse(text->str, error);
    error_format(error, ERROR_FAILED, "%s", strerror(errno));
    return NULL;
}

Sandbox *store_join_damaged(uid_t owner, const char *id, const char *why) {
    Sandbox *sandbox = sandbox_blank(owner, id);
    sandbox->record->name = g_strconcat("damaged-", id, NULL);
    sandbox_join(sandbox, STATE_DAMAGED);
    sandbox->problem = g_strdup_printf("cannot use %s/record: %s", sandbox->folder, why);
    g_message("%s", sandbox->problem);
    return sandbox;
}

static void sandbox_load(uid_t owner, const char *id) {
    g_autofree char *folder = g_strdup_printf(USERS_FOLDER "/%u/%s", owner, id);
    g_autofree char *draft = g_build_filename(folder, "record.new", NULL);
    g_autofree char *mark = g_build_filename(folder, UNCLAIMED_MARK, NULL);
    if (access(mark, F_OK) == 0 && store_throw_away(folder, NULL))
        return;
    g_autoptr(GError) error = NULL;
    g_autoptr(Record) record = store_read_record(folder, &error);
    unlink(draft);
    /* A crash just after mkdir. The home is made after the record, so there is nothing to keep. */
    if (!record && rmdir(folder) == 0)
        return;
    if (record && !sandboxes_find_name(owner, record->name)) {
        State rest = record->memory ? STATE_SUSPENDED : STATE_STOPPED;
        sandbox_unref(sandbox_new(owner, id, coded_ref(record), record->started_at ? rest : STATE_NEW));
        return;
    }
    sandbox_unref(store_join_damaged(owner, id, error ? error->message : "another sandbox has its name"));
}

void store_load(void) {
    g_autoptr(GDir) users = g_dir_open(USERS_FOLDER, 0, NULL);
    for (const char *user; users && (user = g_dir_read_name(users));) {
        g_autofree char *path = g_build_filename(USERS_FOLDER, user, NULL);
        guint64 uid = 0;
        g_autoptr(GDir) sandboxes = text_to_number(user, G_MAXUINT32 - 1, &uid) ? g_dir_open(path, 0, NULL) : NULL;
        for (const char *id; sandboxes && (id = g_dir_read_name(sandboxes));) {
            if (id_is_valid(id) && !sandboxes_get(id))
                sandbox_load((uid_t)uid, id);
            else
                g_message("leaving %s/%s alone: it is not a sandbox", path, id);
        }
    }
}

typedef struct {
    const char *folder;
    char *text;
    bool durable;
    bool fresh;
    GError *error;
    bool plain_home;
} Write;

static bool folder_sync(const char *folder, const char *relative) {
    g_autofree char *path = g_build_filename(folder, relative, NULL);
    auto_fd int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && fsync(fd) == 0;
}

static bool record_write(const Write *write, GError **error) {
    g_autofree char *path = g_build_filename(write->folder, "record", NULL);
    g_autofree char *home = g_build_filename(write->folder, "home", NULL);
    if (write->fresh && g_mkdir_with_parents(write->folder, 0700) < 0)
        return error_errno(error, "cannot make %s", write->folder);
    if (!(write->durable ? file_replace(write->folder, "record", write->text, strlen(write->text), error)
                         : g_file_set_contents_full(path, write->text, -1,
                                                    G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING,
                                                    0600, error)))
        return false;
    if (write->fresh &&
        ((write->plain_home && mkdir(home, 0700) < 0) ||
         (write->durable && !(folder_sync(write->folder, "..") && folder_sync(write->folder, "../..")))))
        return error_errno(error, "cannot make %s", home);
    return true;
}

static void record_write_run(void *data) {
    Write *write = data;
    record_write(write, &write->error);
}

/* A release that knows only format 1 keeps unknown keys, and would run any sandbox on namespaces. One
 * that knows only format 2 would take the host's /workspace for the project of a sandbox that has none. */
static int record_version(const Record *record) {
    if (record->plan->no_workspace)
        return RECORD_VERSION;
    return plan_isolation(record->plan) == ISOLATION_NAMESPACES ? 1 : 2;
}

static char *record_print(const Record *record) {
    g_autoptr(GVariant) encoded = g_variant_ref_sink(coded_encode(record));
    g_autofree char *printed = g_variant_print(encoded, true);
    g_autofree char *body = g_strconcat(printed, "\n", NULL);
    g_autofree char *checksum = g_compute_checksum_for_string(G_CHECKSUM_SHA256, body, -1);
    return g_strdup_printf(RECORD_MAGIC "%d %s\n%s", record_version(record), checksum, body);
}

bool store_write_record(const char *folder, const Record *record, GError **error) {
    g_autofree char *text = record_print(record);
    Write write = {.folder = folder, .text = text, .durable = true};
    fiber_offload(record_write_run, &write);
    if (write.error)
        return error_move(error, &write.error);
    return true;
}

static void figures_record(Sandbox *sandbox) {
    Record *record = sandbox->record;
    record->last_process = sandbox->last_process;
    record->active_at = sandbox->usage.active_at;
    record->sampled_at = sandbox->usage.sampled_at;
    record->cpu = sandbox->usage.cpu;
    record->disk = sandbox->usage.disk;
    record->traffic = sandbox->usage.traffic;
    if (!sandbox->hosts)
        return;
    g_autoptr(GVariant) hosts = g_variant_ref_sink(hosts_describe(sandbox));
    list_take(&record->hosts, dicts_unpack(hosts));
}

static bool store_write(Sandbox *sandbox, bool fresh, GError **error) {
    g_autoptr(FiberLock) held = fiber_lock(&sandbox->saving);
    figures_record(sandbox);
    sandbox->save_pending = false;
    sandbox->revision++;
    g_autofree char *text = record_print(sandbox->record);
    bool layered = record_tree(sandbox->record, "home") != NULL;
    /* A throwaway sandbox doesn't outlive a power cut, so it needn't wait for the disk. */
    Write write = {sandbox->folder, text, sandbox_is_durable(sandbox), fresh, NULL, !layered};
    fiber_offload(record_write_run, &write);
    if (write.error)
        return error_move(error, &write.error);
    return true;
}

bool store_create(Sandbox *sandbox, GError **error) {
    return store_write(sandbox, true, error);
}

bool store_create_unclaimed(Sandbox *sandbox, GError **error) {
    g_autofree char *mark = g_build_filename(sandbox->folder, UNCLAIMED_MARK, NULL);
    if (g_mkdir_with_parents(sandbox->folder, 0700) < 0 || mknod(mark, S_IFREG | 0600, 0) < 0)
        return error_errno(error, "cannot make %s", mark);
    return store_create(sandbox, error);
}

bool store_claim(const Sandbox *sandbox) {
    g_autofree char *mark = g_build_filename(sandbox->folder, UNCLAIMED_MARK, NULL);
    return unlink(mark) == 0;
}

bool store_save(Sandbox *sandbox, GError **error) {
    return store_write(sandbox, false, error);
}

bool store_commit(Sandbox *sandbox, const Record *before, GError **error) {
    if (store_save(sandbox, error))
        return true;
    sandbox_roll_back(sandbox, before);
    return false;
}

static void save_main(void *data) {
    g_autoptr(Sandbox) sandbox = data;
    if (sandbox->save_pending && sandbox_is_up(sandbox))
        store_save(sandbox, NULL);
    sandbox->save_pending = false;
}

/* By its ID, so that waiting keeps nothing of a removed sandbox alive. */
static gboolean save_due(void *id) {
    if (sandboxes_get(id))
        fiber_spawn(save_main, sandbox_ref(sandboxes_get(id)));
    return G_SOURCE_REMOVE;
}

void store_save_soon(Sandbox *sandbox) {
    if (!sandbox->save_pending)
        g_timeout_add_seconds_full(G_PRIORITY_DEFAULT, SAVE_DELAY_SECONDS, save_due, g_strdup(sandbox->id), g_free);
    sandbox->save_pending = true;
}

static void sync_run(void *data) {
    Write *write = data;
    if (!folder_sync(write->folder, "."))
        error_format_errno(&write->error, "cannot write %s", write->folder);
}

bool store_sync(const Sandbox *sandbox, GError **error) {
    Write write = {.folder = sandbox->folder};
    fiber_offload(sync_run, &write);
    if (write.error)
        return error_move(error, &write.error);
    return true;
}

bool store_throw_away(const char *path, GError **error) {
    g_autofree char *name = id_generate();
    g_autofree char *queued = g_build_filename(QUEUE_FOLDER, name, NULL);
    if (rename(path, queued) == 0 || errno == ENOENT)
        return true;
    return error_errno(error, "cannot remove %s", path);
}

bool store_is_deleting(void) {
    return claimed->len > 0;
}

void store_delete_queued(void) {
    g_autoptr(GPtrArray) ours = list_new();
    g_autoptr(GDir) queue = g_dir_open(QUEUE_FOLDER, 0, NULL);
    for (const char *name; queue && (name = g_dir_read_name(queue));) {
        g_autofree char *path = g_build_filename(QUEUE_FOLDER, name, NULL);
        if (!list_has(claimed, path)) {
            g_ptr_array_add(claimed, path);
            g_ptr_array_add(ours, g_steal_pointer(&path));
        }
    }
    for (unsigned i = 0; i < ours->len; i++) {
        g_autoptr(GError) error = NULL;
        if (!workers_delete(ours->pdata[i], &error))
            g_message("%s", error->message);
        g_ptr_array_remove(claimed, ours->pdata[i]);
    }
}
