#include "helpers/guard/ignore.h"

#include "common/base/path.h"
#include "helpers/guard/hidden.h"
#include "helpers/guard/roots.h"

/* The list is kept in memory, and a sandbox can rename a folder above a hidden file as often as it likes. */
#define SIZE_LIMIT ((size_t)1 << 20)
#define IGNORED_BY_DEFAULT ".env\n.env.*\n!.env*.example\n!.env*.sample\n!.env*.template\n!.env*.dist\n"

static int ignored = -1;
static GHashTable *lines;
static size_t size;

void ignore_begin(int list) {
    ignored = list;
    lines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    /* Also one that the sandbox makes: once committed, it would be shown with whatever the owner puts in it. */
    g_autofree char *usual = g_build_filename(hidden_top(), ".env", NULL);
    if (hidden_by_path(usual))
        fd_write_all(ignored, IGNORED_BY_DEFAULT, strlen(IGNORED_BY_DEFAULT));
}

static void line_add(const char *path) {
    g_autoptr(GString) line = g_string_new(NULL);
    for (const char *at = path; *at; at++)
        g_string_append_printf(line, strchr("\r\n", *at) ? "?" : strchr("*?[\\ ", *at) ? "\\%c" : "%c", *at);
    g_string_append_c(line, '\n');
    if (size >= SIZE_LIMIT || !g_hash_table_add(lines, g_strdup(line->str)))
        return;
    size += line->len;
    fd_write_all(ignored, line->str, line->len);
}

/* A pattern counts from the top of the repository that git is in. */
static void file_ignore(const char *path) {
    g_autofree char *folder = g_strdup(path);
    for (char *end; (end = strrchr(folder, '/')) && end > folder;) {
        *end = '\0';
        auto_fd int fd = path_open(folder, O_PATH | O_DIRECTORY);
        if (str_equal(folder, hidden_top()) || (fd >= 0 && faccessat(fd, ".git", F_OK, AT_SYMLINK_NOFOLLOW) == 0)) {
            line_add(path + strlen(folder));
            return;
        }
    }
}

void ignore_update(void) {
    g_autoptr(GPtrArray) hidden = hidden_list();
    for (unsigned i = 0; i < hidden->len; i++) {
        Tracked *tracked = hidden->pdata[i];
        if (!tracked->listed)
            file_ignore(tracked->path);
        tracked->listed = true;
    }
}
