/* The files and links that a plan puts into the private home. */
#include "common/base/dict.h"
#include "common/base/path.h"
#include "helpers/init/confine/mounts.h"
#include "helpers/init/confine/root.h"
#include "helpers/init/confine/tree.h"

#include <linux/openat2.h>

/* Whether path would land on the private home, and not in a folder shared with the host. */
static bool seed_prepare(const char *path) {
    if (!path_is_clean(path))
        return false;
    g_autofree char *parent = g_path_get_dirname(path);
    for (g_autofree char *probe = g_strdup(parent);;) {
        auto_fd int fd = file_open(AT_FDCWD, probe, O_PATH, RESOLVE_NO_SYMLINKS);
        if (fd >= 0 || errno != ENOENT)
            return fd >= 0 && mount_id(fd) == mounts_home_id() && g_mkdir_with_parents(parent, 0755) == 0;
        char *shorter = g_path_get_dirname(probe);
        g_free(probe);
        probe = shorter;
    }
}

void root_seed_home(GVariant *plan, const char *base) {
    g_autoptr(GPtrArray) seeds = dict_children(plan, "seeds");
    auto_fd int root = open(*base ? base : "/", O_PATH | O_CLOEXEC);
    for (unsigned i = 0; i < seeds->len; i++) {
        g_autofree char *path = g_strconcat(base, dict_string(seeds->pdata[i], "path"), NULL);
        const char *link = dict_string(seeds->pdata[i], "link");
        /* What is there already is the sandbox's own, and stays. */
        if (seed_prepare(path) && !(link ? symlink(link, path) == 0 : file_create(root, seeds->pdata[i])) &&
            errno != EEXIST)
            g_message("cannot add a file to the home: %s", strerror(errno));
    }
}
