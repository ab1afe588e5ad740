#include "service/model/record.h"

#include "common/base/path.h"
#include "common/protocol/layout.h"

static const Field tree_fields[] = {
    {"name", FIELD_TEXT, offsetof(Tree, name), .required = true},
    {"path", FIELD_BYTES, offsetof(Tree, path), .required = true},
    {"layers", FIELD_TEXTS, offsetof(Tree, layers)},
    {"upper", FIELD_TEXT, offsetof(Tree, upper)},
    {"base", FIELD_TEXTS, offsetof(Tree, base)},
    {"advanced", FIELD_FLAG, offsetof(Tree, advanced)},
    {"histories", FIELD_DICTS, offsetof(Tree, histories)},
    {"copied-at", FIELD_NUMBER, offsetof(Tree, copied_at)},
    {"earlier-base", FIELD_TEXTS, offsetof(Tree, earlier_base)},
    {"earlier", FIELD_DICT, offsetof(Tree, earlier)},
    {NULL},
};
const Schema tree_schema = {sizeof(Tree), tree_fields};

static const Field memory_fields[] = {
    {"layer", FIELD_TEXT, offsetof(Memory, layer), .required = true},
    {"bytes", FIELD_NUMBER, offsetof(Memory, bytes)},
    {"vm-memory", FIELD_NUMBER, offsetof(Memory, vm_memory)},
    {"commands", FIELD_DICTS, offsetof(Memory, commands)},
    {"last-process", FIELD_NUMBER, offsetof(Memory, last_process)},
    {"tasks", FIELD_NUMBER, offsetof(Memory, tasks)},
    {"ran", FIELD_NUMBER, offsetof(Memory, ran)},
    {"forked", FIELD_FLAG, offsetof(Memory, forked)},
    {"dispensable", FIELD_FLAG, offsetof(Memory, dispensable)},
    {NULL},
};
const Schema memory_schema = {sizeof(Memory), memory_fields};

static const Field snapshot_fields[] = {
    {"label", FIELD_TEXT, offsetof(Snapshot, label), .required = true},
    {"created", FIELD_NUMBER, offsetof(Snapshot, created)},
    {"trees", FIELD_STRUCTS, offsetof(Snapshot, trees), .schema = &tree_schema},
    {"memory", FIELD_STRUCT, offsetof(Snapshot, memory), .schema = &memory_schema},
    {"direct", FIELD_FLAG, offsetof(Snapshot, direct)},
    {"superseded", FIELD_FLAG, offsetof(Snapshot, superseded)},
    {NULL},
};
const Schema snapshot_schema = {sizeof(Snapshot), snapshot_fields};

static const Field record_fields[] = {
    {"name", FIELD_TEXT, offsetof(Record, name), .required = true},
    {"workspace", FIELD_BYTES, offsetof(Record, workspace), .required = true},
    {"labels", FIELD_TEXTS, offsetof(Record, labels)},
    {"template", FIELD_TEXT, offsetof(Record, template)},
    {"created", FIELD_NUMBER, offsetof(Record, created)},
    {"parent", FIELD_TEXT, offsetof(Record, parent)},
    {"unnamed", FIELD_FLAG, offsetof(Record, unnamed)},
    {"aside", FIELD_FLAG, offsetof(Record, aside)},
    {"ephemeral", FIELD_FLAG, offsetof(Record, ephemeral)},
    {"reviewed", FIELD_FLAG, offsetof(Record, reviewed)},
    {"no-checkpoints", FIELD_FLAG, offsetof(Record, no_checkpoints)},
    {"unprepared", FIELD_FLAG, offsetof(Record, unprepared)},
    {"verifies", FIELD_DICT, offsetof(Record, verifies)},
    {"user", FIELD_STRUCT, offsetof(Record, user), .required = true, .schema = &identity_schema},
    {"plan", FIELD_STRUCT, offsetof(Record, plan), .required = true, .schema = &plan_schema},
    {"pending", FIELD_STRUCT, offsetof(Record, pending), .schema = &plan_schema},
    {"options", FIELD_DICT, offsetof(Record, options)},
    {"settings", FIELD_DICT, offsetof(Record, settings)},
    {"origins", FIELD_DICT, offsetof(Record, origins)},
    {"project", FIELD_DICT, offsetof(Record, project)},
    {"approved", FIELD_TEXTS, offsetof(Record, approved)},
    {"withdrawn", FIELD_BYTES_LIST, offsetof(Record, withdrawn)},
    {"was-writable", FIELD_BYTES_LIST, offsetof(Record, was_writable)},
    {"proxy", FIELD_DICT, offsetof(Record, proxy)},
    {"salt", FIELD_TEXT, offsetof(Record, salt)},
    {"ssh-agents", FIELD_BYTES_LIST, offsetof(Record, ssh_agents)},
    {"trees", FIELD_STRUCTS, offsetof(Record, trees), .schema = &tree_schema},
    {"snapshots", FIELD_STRUCTS, offsetof(Record, snapshots), .schema = &snapshot_schema},
    {"captures", FIELD_DICT, offsetof(Record, captures)},
    {"seed", FIELD_TEXTS, offsetof(Record, seed)},
    {"image", FIELD_DICT, offsetof(Record, image)},
    {"hidden", FIELD_BYTES_LIST, offsetof(Record, hidden)},
    {"applying", FIELD_TEXTS, offsetof(Record, applying)},
    {"commits", FIELD_TEXTS, offsetof(Record, commits)},
    {"kept", FIELD_FLAG, offsetof(Record, kept)},
    {"verifications", FIELD_DICTS, offsetof(Record, verifications)},
    {"risky", FIELD_DICTS, offsetof(Record, risky)},
    {"risky-history", FIELD_DICT, offsetof(Record, risky_history)},
    {"risky-changed", FIELD_DICTS, offsetof(Record, risky_changed)},
    {"risky-named", FIELD_DICTS, offsetof(Record, risky_named)},
    {"risky-told", FIELD_FLAG, offsetof(Record, risky_told)},
    {"risky-open", FIELD_FLAG, offsetof(Record, risky_open)},
    {"started-at", FIELD_NUMBER, offsetof(Record, started_at)},
    {"stopped-at", FIELD_NUMBER, offsetof(Record, stopped_at)},
    {"emulated", FIELD_FLAG, offsetof(Record, emulated)},
    {"vm-memory", FIELD_NUMBER, offsetof(Record, vm_memory)},
    {"save-obstacle", FIELD_TEXT, offsetof(Record, save_obstacle)},
    {"memory", FIELD_STRUCT, offsetof(Record, memory), .schema = &memory_schema},
    {"paused", FIELD_TEXT, offsetof(Record, paused)},
    {"own-mounts", FIELD_VALUE, offsetof(Record, own_mounts)},
    {"workspace-mount", FIELD_NUMBER, offsetof(Record, workspace_mount)},
    {"device-numbers", FIELD_TEXTS, offsetof(Record, device_numbers)},
    {"ports", FIELD_DICTS, offsetof(Record, ports)},
    {"last-process", FIELD_NUMBER, offsetof(Record, last_process)},
    {"on-start-due", FIELD_FLAG, offsetof(Record, on_start_due)},
    {"on-start-process", FIELD_NUMBER, offsetof(Record, on_start_process)},
    {"finished", FIELD_DICTS, offsetof(Record, finished)},
    {"hosts", FIELD_DICTS, offsetof(Record, hosts)},
    {"active-at", FIELD_NUMBER, offsetof(Record, active_at)},
    {"sampled-at", FIELD_NUMBER, offsetof(Record, sampled_at)},
    {"cpu", FIELD_NUMBER, offsetof(Record, cpu)},
    {"disk", FIELD_NUMBER, offsetof(Record, disk)},
    {"traffic", FIELD_NUMBER, offsetof(Record, traffic)},
    {NULL},
};
const Schema record_schema = {sizeof(Record), record_fields};

const char *record_project(const Record *record) {
    return record->plan->no_workspace ? NULL : record->workspace;
}

void record_take_plan(Record *record, Plan *plan) {
    coded_unref(record->plan);
    record->plan = plan;
}

bool record_has_withdrawn(const Record *record, const char *kind, const char *text) {
    g_autofree char *key = g_strconcat(kind, " ", text, NULL);
    return list_has(record->withdrawn, key);
}

static bool share_was_mounted(const Share *share) {
    return str_equal(share->origin, ORIGIN_COMMAND) || str_equal(share->origin, ORIGIN_AGENT);
}

/* The owner may have mounted and unmounted paths since the change. */
Plan *record_next_plan(const Record *record) {
    Plan *plan = coded_copy(record->plan);
    if (!record->pending)
        return plan;
    coded_assign(plan, record->pending, FIXED_WHILE_RUNNING);
    for (unsigned i = plan->shares->len; i-- > 0;) {
        const Share *share = plan->shares->pdata[i];
        if (share_was_mounted(share) || record_has_withdrawn(record, "share", share->path))
            g_ptr_array_remove_index(plan->shares, i);
    }
    for (unsigned i = 0; i < record->plan->shares->len; i++) {
        const Share *share = record->plan->shares->pdata[i];
        if (share_was_mounted(share) && !share_find(plan->shares, share->path))
            g_ptr_array_add(plan->shares, coded_ref(share));
    }
    return plan;
}

void record_apply_pending(Record *record) {
    if (!record->pending || record->memory)
        return;
    record_take_plan(record, record_next_plan(record));
    coded_set(&record->pending, NULL);
}

const Tree *record_tree(const Record *record, const char *name) {
    for (unsigned i = 0; i < record->trees->len; i++) {
        const Tree *tree = record->trees->pdata[i];
        if (str_equal(tree->name, name))
            return tree;
    }
    return NULL;
}

void record_remove_tree(Record *record, const char *name) {
    const Tree *tree = record_tree(record, name);
    if (tree)
        g_ptr_array_remove(record->trees, (void *)tree);
}

void record_take_tree(Record *record, Tree *tree) {
    record_remove_tree(record, tree->name);
    g_ptr_array_add(record->trees, tree);
}

bool tree_holds_project(const Tree *tree) {
    return !g_strv_contains(STRV("home", "root"), tree->name);
}

bool trees_cover(GPtrArray *trees, const char *path) {
    for (unsigned i = 0; i < trees->len; i++) {
        const Tree *tree = trees->pdata[i];
        if (tree_holds_project(tree) && path_within(path, tree->path))
            return true;
    }
    return false;
}

bool trees_hold_project(GPtrArray *trees) {
    for (unsigned i = 0; i < trees->len; i++)
        if (tree_holds_project(trees->pdata[i]))
            return true;
    return false;
}
