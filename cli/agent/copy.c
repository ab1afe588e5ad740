#include "cli/agent/copy.h"

#include "cli/agent/host.h"
#include "cli/agent/inside.h"
#include "cli/agent/note.h"
#include "common/base/bytes.h"
#include "common/base/path.h"
#include "common/client/print.h"
#include "common/protocol/layout.h"
#include "common/rules/known-secrets.h"
#include "common/system/credentials.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <sys/stat.h>

#define FILE_LIMIT ((size_t)1 << 20)
#define TOTAL_LIMIT ((size_t)16 << 20)
#define ENTRIES_LIMIT 4096
#define DEPTH_LIMIT 16
#define REPORTS_LIMIT 5

/* Prose and programs may be about tokens and settings. Any other file that is so named may hold them. */
#define SOURCE_ENDINGS STRV(".md", ".py", ".sh", ".js", ".mjs", ".ts")
#define SETTINGS_WORDS STRV("config", "mcp", "settings")

typedef struct {
    GPtrArray *untrusted;
    GPtrArray *shared; /* the paths that are the host's own inside */
    GPtrArray *files;
    size_t size;
    unsigned entries;
    unsigned left_out;
} Gathering;

static void leave_out(Gathering *gathering, const char *path, const char *why) {
    if (gathering->left_out++ < REPORTS_LIMIT)
        print_message("not copied: %s %s", path, why);
}

static bool name_is_private(const char *name) {
    g_autofree char *lower = g_ascii_strdown(name, -1);
    for (const char *const *ending = SOURCE_ENDINGS; *ending; ending++)
        if (g_str_has_suffix(lower, *ending))
            return false;
    for (const char *const *word = SETTINGS_WORDS; *word; word++)
        if (strstr(lower, *word))
            return true;
    return name[0] == '.' || name_suggests_credential(name) || credential_kind(name) != CREDENTIAL_NONE;
}

static bool text_has_key(const char *text) {
    for (const KnownSecret *known = known_secrets; known->name; known++)
        for (const char *at = text; (at = strstr(at, known->prefix)); at++)
            if (strspn(at, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_") >= key_shape_find(known->prefix)->length)
                return true;
    return strstr(text, "PRIVATE KEY-----") != NULL;
}

static void file_gather(Gathering *gathering, int folder, const char *name, const char *path) {
    auto_fd int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat st;
    g_autoptr(GString) text = fd >= 0 && fstat(fd, &st) == 0 ? fd_read_all(fd, FILE_LIMIT) : NULL;
    if (!text)
        leave_out(gathering, path, errno == EFBIG ? "is larger than 1 MiB" : "cannot be read");
    else if (text_has_key(text->str))
        leave_out(gathering, path, "seems to hold a key");
    else if ((gathering->size += text->len) > TOTAL_LIMIT)
        leave_out(gathering, path, "and what follows are past 16 MiB in all");
    else
        dicts_add(gathering->files,
                  dict_new("path", value_bytes(path), "data", value_blob((Bytes){(guint8 *)text->str, text->len}),
                           "executable", value_flag((st.st_mode & S_IXUSR) != 0), NULL));
}

static void entry_gather(Gathering *gathering, int folder, const char *real, const char *path, unsigned depth);

static int entry_is_wanted(const struct dirent *entry) {
    return entry->d_name[0] != '.' && !strchr(entry->d_name, '\n') &&
           !g_strv_contains(STRV("node_modules", "__pycache__"), entry->d_name);
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static void folder_gather(Gathering *gathering, int parent, const char *real, const char *path, unsigned depth) {
    auto_fd int folder = openat(parent, strrchr(real, '/') + 1, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct dirent **entries = NULL;
    int count = folder < 0 ? -1 : scandirat(folder, ".", &entries, entry_is_wanted, alphasort);
    if (count < 0)
        leave_out(gathering, path, "cannot be read");
    for (int i = 0; i < count; i++) {
        g_autofree char *real_below = g_build_filename(real, entries[i]->d_name, NULL);
        g_autofree char *below = g_build_filename(path, entries[i]->d_name, NULL);
        entry_gather(gathering, folder, real_below, below, depth + 1);
        free(entries[i]);
    }
    free(entries);
}

/* real is where it lies in folder, and path where it goes. NOLINTNEXTLINE(misc-no-recursion): see above */
static void entry_gather(Gathering *gathering, int folder, const char *real, const char *path, unsigned depth) {
    const char *name = strrchr(real, '/') + 1;
    struct stat st;
    if (gathering->entries > ENTRIES_LIMIT || gathering->size > TOTAL_LIMIT ||
        path_within_any(path, list_strv(gathering->shared)) || fstatat(folder, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    if (++gathering->entries > ENTRIES_LIMIT)
        leave_out(gathering, path, "and what follows are past " G_STRINGIFY(ENTRIES_LIMIT) " files and folders");
    else if (path_within_any(real, list_strv(gathering->untrusted)))
        leave_out(gathering, path, "is in a folder that one of your sandboxes can write to");
    else if (S_ISDIR(st.st_mode) && depth >= DEPTH_LIMIT)
        leave_out(gathering, path, "is more than " G_STRINGIFY(DEPTH_LIMIT) " folders deep");
    else if (S_ISDIR(st.st_mode))
        folder_gather(gathering, folder, real, path, depth);
    else if (!S_ISREG(st.st_mode))
        leave_out(gathering, path, S_ISLNK(st.st_mode) ? "is a link" : "is not a regular file");
    else if (name_is_private(name))
        leave_out(gathering, path, "is named like a file of credentials or settings");
    else
        file_gather(gathering, folder, name, path);
}

/* The folders above it may be links, as they are for people who keep their settings in a repository. */
static void root_gather(Gathering *gathering, const char *path) {
    g_autofree char *above = g_path_get_dirname(path);
    g_autofree char *parent = host_trace(above, gathering->untrusted);
    g_autofree char *real = parent ? g_build_filename(parent, strrchr(path, '/'), NULL) : NULL;
    auto_fd int folder = parent ? file_open(AT_FDCWD, parent, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS) : -1;
    if (folder >= 0)
        entry_gather(gathering, folder, real, path, 0);
    else if (!path_within_any(path, list_strv(gathering->shared)) && access(path, F_OK) == 0)
        leave_out(gathering, path, "is in a folder that one of your sandboxes can write to");
}

static GPtrArray *shared_list(GVariant *sandbox) {
    GPtrArray *shared = list_new();
    for (const char *const *key = STRV("read-only", "read-write"); *key; key++) {
        g_auto(GStrv) paths = dict_strings(sandbox, *key);
        for (char **path = paths; *path; path++)
            list_add(shared, *path);
    }
    return shared;
}

static void report_print(const GString *report) {
    g_auto(GStrv) lines = g_strsplit(report->str, "\n", REPORTS_LIMIT + 1);
    for (unsigned i = 0; i < REPORTS_LIMIT && lines[i] && *lines[i]; i++)
        print_message("not copied: %.500s", lines[i]);
}

void home_furnish(const Agent *agent, GVariant *sandbox, GPtrArray *untrusted) {
    g_autoptr(GPtrArray) shared = shared_list(sandbox);
    g_autoptr(GPtrArray) files = dicts_new();
    g_autoptr(GPtrArray) roots = list_new();
    g_autoptr(GError) error = NULL;
    Gathering gathering = {untrusted, shared, files};
    /* Writing to a shared path would change the user's real files. */
    for (const char *const *root = agent_words(agent, AGENT_COPY); *root; root++) {
        root_gather(&gathering, *root);
        if (!path_within_any(*root, list_strv(shared)))
            list_add(roots, *root);
    }
    if (gathering.left_out > REPORTS_LIMIT)
        print_message("not copied: %u more", gathering.left_out - REPORTS_LIMIT);
    const char *note_path = agent_word(agent, AGENT_NOTE);
    if (note_path && path_within_any(note_path, list_strv(shared))) {
        print_message("%s gets no note about the sandbox, since %s is shared", agent_title(agent), note_path);
        note_path = NULL;
    }
    g_autofree char *note = note_write(sandbox);
    g_autoptr(GVariant) request = g_variant_ref_sink(dict_new(
        "files", dicts_pack(files), "roots", value_bytes_list(list_strv(roots)), "shared",
        value_bytes_list(list_strv(shared)), "note-path", value_bytes(note_path), "note", value_text(note), NULL));
    g_autoptr(GString) report = inside_run(sandbox, STRV(FILES_INSIDE, "furnish"), NULL, request, &error);
    if (report)
        report_print(report);
    else
        print_message("%s may lack your instructions or its note: %s", agent_title(agent), error->message);
}
