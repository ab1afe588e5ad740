#include "service/storage/memories.h"

#include "common/protocol/memory.h"
#include "service/model/store.h"
#include "service/model/workers.h"
#include "service/storage/layers.h"

#define COPY_PATIENCE (1800 * SECONDS)
#define COMMANDS_LIMIT 256

static GPtrArray *companions_of(const Sandbox *sandbox) {
    GPtrArray *paths = list_new();
    g_ptr_array_add(paths, g_build_filename(sandbox->folder, "stand-ins", NULL));
    g_ptr_array_add(paths, g_build_filename(sandbox->run_folder, "authority", NULL));
    return paths;
}

Memory *memory_keep(Sandbox *sandbox, Wire *saved, guint64 room, GError **error) {
    g_autoptr(Memory) memory = coded_new(&memory_schema);
    g_autoptr(GPtrArray) companions = companions_of(sandbox);
    g_auto(Fds) fds = {0};
    memory->layer = layer_name_new();
    g_autofree char *target = layer_path(sandbox->owner, memory->layer);
    g_autoptr(GVariant) parts = g_variant_ref_sink(memory_parts_pass(&saved->fds, saved->body, &fds));
    GVariant *request = dict_with(parts, "target", value_bytes(target), "room", value_number(room), "companions",
                                  value_bytes_list(list_strv(companions)), NULL);
    layers_collect(sandbox->owner);
    g_autoptr(GVariant) reply = workers_run(
        &(Job){
            .name = "keep-memory", .user = sandbox->owner, .request = request, .fds = &fds, .timeout = COPY_PATIENCE},
        error);
    if (!reply)
        return NULL;
    memory->bytes = dict_number(reply, "bytes");
    memory->vm_memory = sandbox->record->vm_memory;
    memory->last_process = sandbox->last_process;
    list_take(&memory->commands, dict_children(saved->body, "commands"));
    g_ptr_array_set_size(memory->commands, (int)MIN(memory->commands->len, COMMANDS_LIMIT));
    return g_steal_pointer(&memory);
}

Wire *memory_open(uid_t owner, const Memory *memory, GError **error) {
    g_autofree char *folder = layer_path(owner, memory->layer);
    g_autoptr(Wire) parts = g_new0(Wire, 1);
    g_auto(GVariantDict) handles = G_VARIANT_DICT_INIT(NULL);
    for (const char *const *name = MEMORY_PARTS; *name; name++) {
        g_autofree char *path = g_build_filename(folder, *name, NULL);
        int part = open(path, O_RDONLY | O_CLOEXEC);
        if (part < 0) {
            error_format(error, ERROR_UNSUPPORTED, "cannot open %s: %s", path, strerror(errno));
            return NULL;
        }
        g_variant_dict_insert_value(&handles, *name, fds_give(&parts->fds, &part));
    }
    parts->body = g_variant_ref_sink(g_variant_dict_end(&handles));
    return g_steal_pointer(&parts);
}

bool memory_shed(Sandbox *sandbox) {
    if (sandbox->state != STATE_SUSPENDED || !sandbox->record->memory->dispensable)
        return false;
    coded_set(&sandbox->record->memory, NULL);
    sandbox_enter_rest(sandbox);
    layers_collect(sandbox->owner);
    store_save(sandbox, NULL);
    return true;
}

bool memories_shed(uid_t owner) {
    g_autoptr(GPtrArray) sandboxes = sandboxes_of(owner);
    bool any = false;
    for (unsigned i = 0; i < sandboxes->len; i++) {
        Sandbox *sandbox = sandboxes->pdata[i];
        if (sandbox->lock.held)
            continue;
        g_autoptr(FiberLock) held = fiber_lock(&sandbox->lock);
        any |= memory_shed(sandbox);
    }
    return any;
}

typedef struct {
    char *layer;
    GPtrArray *paths;
    GError *error;
} Restoration;

static void companions_copy(void *data) {
    Restoration *restoration = data;
    for (const char *const *path = list_strv(restoration->paths); *path && !restoration->error; path++) {
        g_autofree char *kept = g_build_filename(restoration->layer, strrchr(*path, '/'), NULL);
        auto_fd int source = open(kept, O_RDONLY | O_CLOEXEC);
        if (source < 0 && errno == ENOENT)
            continue;
        auto_fd int target = source < 0 ? -1 : open(*path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        if (target < 0 || !memory_part_copy(source, target, G_MAXUINT64))
            error_format_errno(&restoration->error, "cannot restore %s", *path);
    }
}

bool memory_restore_companions(const Sandbox *sandbox, GError **error) {
    g_autofree char *layer = layer_path(sandbox->owner, sandbox->record->memory->layer);
    g_autoptr(GPtrArray) paths = companions_of(sandbox);
    Restoration restoration = {layer, paths, NULL};
    fiber_offload(companions_copy, &restoration);
    if (restoration.error)
        return error_move(error, &restoration.error);
    return true;
}
