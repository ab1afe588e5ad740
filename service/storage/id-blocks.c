#include "service/storage/id-blocks.h"

#include "common/base/fiber.h"
#include "common/base/text.h"
#include "common/system/userns.h"

#include <grp.h>
#include <pwd.h>

#define BLOCKS_NAME "id-blocks"
#define BLOCKS_HEADER "sandboxd id-blocks 1\n"
#define FILE_LIMIT ((size_t)16 << 20)

typedef struct {
    uid_t owner;
    guint32 block;
    GError *error;
} Search;

/* Each line is NAME:FIRST:COUNT, in our own file as in /etc/subuid. Returns the first ID of the line that fits. */
static guint32 line_find(const GString *text, const char *name, guint32 overlapping) {
    g_auto(GStrv) lines = g_strsplit(text ? text->str : "", "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(g_strstrip(*line), ":", 3);
        guint64 first = 0;
        guint64 count = 0;
        if (g_strv_length(fields) == 3 && text_to_number(fields[1], G_MAXUINT32, &first) &&
            text_to_number(fields[2], G_MAXUINT32, &count) &&
            (name ? str_equal(name, fields[0]) : first < overlapping + BLOCK_SIZE_IDS && overlapping < first + count))
            return MAX((guint32)first, 1);
    }
    return 0;
}

/* Container managers announce a block by an account with its first ID. */
static bool block_has_account(guint32 block) {
    char space[16384];
    struct passwd *user = NULL;
    struct group *group = NULL;
    return getpwuid_r(block, &(struct passwd){0}, space, sizeof space, &user) == ERANGE || user ||
           getgrgid_r(block, &(struct group){0}, space, sizeof space, &group) == ERANGE || group;
}

static guint32 block_choose(const GString *taken) {
    g_autoptr(GString) users = file_read(AT_FDCWD, "/etc/subuid", FILE_LIMIT);
    g_autoptr(GString) groups = file_read(AT_FDCWD, "/etc/subgid", FILE_LIMIT);
    for (guint32 block = BLOCKS_START; block < BLOCKS_END; block += BLOCK_SIZE_IDS)
        if (!line_find(taken, NULL, block) && !line_find(users, NULL, block) && !line_find(groups, NULL, block) &&
            !block_has_account(block))
            return block;
    return 0;
}

static void search_run(void *data) {
    Search *search = data;
    g_autoptr(GString) text = file_read(AT_FDCWD, STATE_FOLDER "/" BLOCKS_NAME, FILE_LIMIT);
    if (!text && errno == ENOENT)
        text = g_string_new(BLOCKS_HEADER);
    if (!text || !g_str_has_prefix(text->str, BLOCKS_HEADER)) {
        error_format(&search->error, ERROR_FAILED, STATE_FOLDER "/" BLOCKS_NAME " is damaged, or from a newer release");
        return;
    }
    g_autofree char *name = g_strdup_printf("%u", search->owner);
    if ((search->block = line_find(text, name, 0)))
        return;
    guint32 block = block_choose(text);
    g_string_append_printf(text, "%s:%u:%u\n", name, block, BLOCK_SIZE_IDS);
    if (!block)
        error_format(&search->error, ERROR_LIMIT, "the host IDs from %u to %u, which images use, are all taken",
                     BLOCKS_START, BLOCKS_END - 1);
    else if (file_replace(STATE_FOLDER, BLOCKS_NAME, text->str, text->len, &search->error))
        search->block = block;
}

guint32 block_of(uid_t owner, GError **error) {
    static FiberLock choosing;
    g_autoptr(FiberLock) held = fiber_lock(&choosing);
    Search search = {owner};
    fiber_offload(search_run, &search);
    if (search.error)
        g_propagate_error(error, search.error);
    return search.block;
}
