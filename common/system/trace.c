#include "common/system/trace.h"

#include "common/base/path.h"
#include "common/system/writable.h"

#include <sys/stat.h>

#define LINKS_LIMIT 40

static char *trace(const char *path, bool must_exist, GPtrArray *links) {
    g_autofree char *rest = g_strdup(path);
    g_autofree char *real = g_strdup("/");
    for (const char *at = rest; *(at += strspn(at, "/"));) {
        g_autofree char *name = g_strndup(at, strcspn(at, "/"));
        g_autofree char *next = g_canonicalize_filename(name, real);
        struct stat st = {0};
        at += strlen(name);
        if (lstat(next, &st) < 0 && must_exist)
            return NULL;
        g_autofree char *target = S_ISLNK(st.st_mode) ? g_file_read_link(next, NULL) : NULL;
        if (!S_ISLNK(st.st_mode)) {
            g_free(real);
            real = g_steal_pointer(&next);
            continue;
        }
        list_add(links, next);
        if (!target || links->len > LINKS_LIMIT) {
            errno = target ? ELOOP : EACCES;
            return NULL;
        }
        if (target[0] == '/')
            real[1] = '\0';
        char *spliced = g_strconcat(target, at, NULL);
        g_free(rest);
        at = rest = spliced;
    }
    return g_steal_pointer(&real);
}

char *path_trace(const char *path, GPtrArray *links) {
    return trace(path, true, links);
}

char *path_trace_for_writing(const char *path, GPtrArray *links) {
    return trace(path, false, links);
}

char *path_trace_outside(const char *path, int memory, const char *const *folders, GPtrArray *links) {
    g_autoptr(GPtrArray) passed = list_new();
    g_autofree char *real = path[0] == '/' ? path_trace(path, passed) : NULL;
    if (!real || path_within_any(real, folders))
        return NULL;
    for (unsigned i = 0; i < passed->len; i++)
        if (path_within_any(passed->pdata[i], folders) || writable_link_leaves(memory, passed->pdata[i], real))
            return NULL;
    for (unsigned i = 0; links && i < passed->len; i++)
        list_add_unique(links, passed->pdata[i]);
    return g_steal_pointer(&real);
}
