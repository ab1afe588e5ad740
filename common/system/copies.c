#include "common/system/copies.h"

#include "common/base/bytes.h"
#include "common/base/path.h"
#include "common/rules/known-secrets.h"
#include "common/system/credentials.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <sys/stat.h>

#define FILE_LIMIT ((size_t)1 << 20)
#define INSTRUCTIONS_LIMIT_MIB 16
/* They travel in one message. */
#define DOTFILES_LIMIT_MIB 4
#define ENTRIES_LIMIT 4096
#define DEPTH_LIMIT 16
#define REMARKS_LIMIT 5

/* Prose and programs may be about tokens and settings. Any other file that is so named may hold them. */
#define SOURCE_ENDINGS STRV(".md", ".py", ".sh", ".js", ".mjs", ".ts")
#define SCRIPT_ENDINGS STRV(".lua", ".vim", ".el", ".fish", ".zsh", ".bash", ".toml", ".conf")
#define SHELL_ENDINGS STRV(".sh", ".bash", ".zsh")
#define PROGRAM_ENDINGS STRV(".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".lua")
#define SETTINGS_WORDS STRV("config", "mcp", "settings")
#define SKIPPED STRV(".", "..", ".git", "node_modules", "__pycache__")

static void remark_add(Gathering *gathering, const char *lead, const char *path, const char *why) {
    if (gathering->left_out++ < REMARKS_LIMIT)
        g_ptr_array_add(gathering->remarks, g_strdup_printf("%s%s %s", lead, path, why));
}

static void leave_out(Gathering *gathering, const char *path, const char *why) {
    remark_add(gathering, "not copied: ", path, why);
}

static bool name_ends_with_any(const char *name, const char *const *endings) {
    g_autofree char *lower = g_ascii_strdown(name, -1);
    for (; *endings; endings++)
        if (g_str_has_suffix(lower, *endings))
            return true;
    return false;
}

static bool instruction_is_private(const char *name) {
    if (name_ends_with_any(name, SOURCE_ENDINGS))
        return false;
    for (const char *const *word = SETTINGS_WORDS; *word; word++)
        if (strcasestr(name, *word))
            return true;
    return name[0] == '.' || name_suggests_credential(name) || credential_kind(name) != CREDENTIAL_NONE;
}

static const char *path_from_home(const Gathering *gathering, const char *path) {
    bool below = path_within(path, gathering->home) && !str_equal(path, gathering->home);
    return path + (below ? strlen(gathering->home) : 0) + 1;
}

/* Key bindings are no keys, and neither is a script that is about tokens. */
static bool dotfile_is_private(const Gathering *gathering, const char *path, bool is_folder) {
    const char *relative = path_from_home(gathering, path);
    const char *name = strrchr(path, '/') + 1;
    for (const char *const *place = credential_places(); *place; place++)
        if (path_within(relative, *place))
            return true;
    if (is_folder)
        return false;
    CredentialKind kind = credential_kind(relative);
    if (kind != CREDENTIAL_NONE)
        return kind != CREDENTIAL_SETTINGS;
    bool program = name_ends_with_any(name, SOURCE_ENDINGS) || name_ends_with_any(name, SCRIPT_ENDINGS);
    bool bindings = g_regex_match_simple("key-?(bind|map)|hotkey|lesskey", name, G_REGEX_CASELESS | G_REGEX_RAW, 0);
    return g_str_has_suffix(name, "history") || (name_suggests_credential(name) && !program && !bindings);
}

static bool text_has_key(const char *text) {
    for (const KnownSecret *known = known_secrets; known->name; known++)
        for (const char *at = text; (at = strstr(at, known->prefix)); at++)
            if (strspn(at, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_") >= key_shape_find(known->prefix)->length)
                return true;
    return strstr(text, "PRIVATE KEY-----") != NULL;
}

static bool text_is_program(const char *text, const char *path) {
    return name_ends_with_any(path, PROGRAM_ENDINGS) ||
           g_regex_match_simple("\\A#!.*(python|node|ruby|perl|bun|deno|uv run)", text, G_REGEX_RAW, 0);
}

/* Takes the credentials out of text, and says so. */
static void text_filter(Gathering *gathering, GString *text, const char *path) {
    size_t before = text->len;
    bool settings = credential_kind(path_from_home(gathering, path)) == CREDENTIAL_SETTINGS;
    g_autoptr(GString) without_logins = settings ? text_remove_logins(text, true) : NULL;
    if (without_logins)
        g_string_assign(text, without_logins->str);
    if (text_is_program(text->str, path))
        program_blank_credentials(text);
    else
        text_blank_credentials(text);
    if (text->len < before)
        remark_add(gathering, "", path, "is copied without the credentials in it");
}

static void file_gather(Gathering *gathering, int folder, const char *name, const char *path) {
    auto_fd int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat st;
    g_autoptr(GString) text = fd >= 0 && fstat(fd, &st) == 0 ? fd_read_all(fd, FILE_LIMIT) : NULL;
    if (!text) {
        leave_out(gathering, path, errno == EFBIG ? "is larger than 1 MiB" : "cannot be read");
        return;
    }
    bool is_text = strlen(text->str) == text->len;
    bool is_script =
        (name_ends_with_any(name, SHELL_ENDINGS) || text_is_program(text->str, path) || (st.st_mode & S_IXUSR)) &&
        !name_ends_with_any(name, STRV(".md"));
    if (gathering->dotfiles && !is_text) {
        leave_out(gathering, path, "is not text in UTF-8, so it can't be searched for credentials");
        return;
    }
    if ((gathering->dotfiles || is_script) && is_text && !strstr(text->str, "PRIVATE KEY-----"))
        text_filter(gathering, text, path);
    size_t limit = (size_t)(gathering->dotfiles ? DOTFILES_LIMIT_MIB : INSTRUCTIONS_LIMIT_MIB) << 20;
    g_autofree char *full = g_strdup_printf("and what follows are past %zu MiB in all", limit >> 20);
    if (text_has_key(text->str)) {
        leave_out(gathering, path, "seems to hold a key");
    } else if ((gathering->size += text->len) > limit) {
        leave_out(gathering, path, full);
        gathering->entries = ENTRIES_LIMIT + 1;
    } else {
        dicts_add(gathering->files,
                  dict_new("path", value_bytes(path), "data", value_blob((Bytes){(guint8 *)text->str, text->len}),
                           "executable", value_flag((st.st_mode & S_IXUSR) != 0), NULL));
    }
}

static void entry_gather(Gathering *gathering, const char *source, const char *path, unsigned depth);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_LIMIT */
static void folder_gather(Gathering *gathering, int parent, const char *real, const char *path, unsigned depth) {
    auto_fd int folder = openat(parent, strrchr(real, '/') + 1, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct dirent **entries = NULL;
    int count = folder < 0 ? -1 : scandirat(folder, ".", &entries, NULL, alphasort);
    if (count < 0)
        leave_out(gathering, path, "cannot be read");
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        g_autofree char *source = g_build_filename(real, name, NULL);
        g_autofree char *below = g_build_filename(path, name, NULL);
        if (!g_strv_contains(SKIPPED, name) && !strchr(name, '\n') && (gathering->dotfiles || name[0] != '.'))
            entry_gather(gathering, source, below, depth + 1);
        free(entries[i]);
    }
    free(entries);
}

/* The folders above may be links, as they are for people who keep their settings in a repository. Only a dotfile may be
 * one itself. */
static char *source_trace(const Gathering *gathering, const char *source) {
    if (gathering->dotfiles || !g_file_test(source, G_FILE_TEST_IS_SYMLINK))
        return gathering->trace(gathering, source);
    g_autofree char *above = g_path_get_dirname(source);
    g_autofree char *parent = gathering->trace(gathering, above);
    return parent ? g_build_filename(parent, strrchr(source, '/'), NULL) : NULL;
}

static bool entry_is_private(const Gathering *gathering, const char *real, const char *path, bool is_folder) {
    if (gathering->dotfiles)
        return dotfile_is_private(gathering, real, is_folder) || dotfile_is_private(gathering, path, is_folder);
    return !is_folder && instruction_is_private(strrchr(real, '/') + 1);
}

/* source is where it lies, and path where it goes. NOLINTNEXTLINE(misc-no-recursion): see above */
static void entry_gather(Gathering *gathering, const char *source, const char *path, unsigned depth) {
    bool present = faccessat(AT_FDCWD, source, F_OK, gathering->dotfiles ? 0 : AT_SYMLINK_NOFOLLOW) == 0;
    if (gathering->entries > ENTRIES_LIMIT || !present || path_within_any(path, list_strv(gathering->shared)))
        return;
    g_autofree char *real = source_trace(gathering, source);
    g_autofree char *above = real ? g_path_get_dirname(real) : NULL;
    auto_fd int folder = real ? file_open(AT_FDCWD, above, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS) : -1;
    struct stat st;
    if (++gathering->entries > ENTRIES_LIMIT)
        leave_out(gathering, path, "and what follows are past " G_STRINGIFY(ENTRIES_LIMIT) " files and folders");
    else if (!real)
        leave_out(gathering, path, "is in a folder that one of your sandboxes can write to");
    else if (fstatat(folder, strrchr(real, '/') + 1, &st, AT_SYMLINK_NOFOLLOW) < 0)
        leave_out(gathering, path, "cannot be read");
    else if (!S_ISDIR(st.st_mode) && !S_ISREG(st.st_mode))
        leave_out(gathering, path, S_ISLNK(st.st_mode) ? "is a link" : "is not a regular file");
    else if (gathering->is_barred && gathering->is_barred(gathering, real))
        leave_out(gathering, path, "is kept outside by the administrator's policy");
    else if (entry_is_private(gathering, real, path, S_ISDIR(st.st_mode)))
        leave_out(gathering, path,
                  gathering->dotfiles ? "is named like credentials"
                                      : "is named like a file of credentials or settings");
    else if (S_ISDIR(st.st_mode) && depth >= DEPTH_LIMIT)
        leave_out(gathering, path, "is more than " G_STRINGIFY(DEPTH_LIMIT) " folders deep");
    else if (S_ISDIR(st.st_mode))
        folder_gather(gathering, folder, real, path, depth);
    else
        file_gather(gathering, folder, strrchr(real, '/') + 1, path);
}

void gathering_run(Gathering *gathering, const char *const *paths) {
    gathering->files = dicts_new();
    gathering->roots = list_new();
    gathering->remarks = list_new();
    for (; *paths; paths++) {
        if (path_within_any(*paths, list_strv(gathering->shared)) ||
            path_within_any(*paths, list_strv(gathering->roots)))
            continue;
        list_add(gathering->roots, *paths);
        entry_gather(gathering, *paths, *paths, 0);
    }
    if (gathering->left_out > REMARKS_LIMIT)
        g_ptr_array_add(gathering->remarks,
                        g_strdup_printf("not copied: %u more", gathering->left_out - REMARKS_LIMIT));
}

GVariant *gathering_describe(const Gathering *gathering) {
    return dict_new("files", dicts_pack(gathering->files), "roots", value_bytes_list(list_strv(gathering->roots)),
                    "shared", value_bytes_list(list_strv(gathering->shared)), NULL);
}

void gathering_clear(Gathering *gathering) {
    g_clear_pointer(&gathering->files, g_ptr_array_unref);
    g_clear_pointer(&gathering->roots, g_ptr_array_unref);
    g_clear_pointer(&gathering->remarks, g_ptr_array_unref);
}
