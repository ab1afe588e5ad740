/* Reads the lists that depmod has made of the guest kernel's modules. */
#include "common/protocol/vm.h"
#include "helpers/vm/launcher.h"

#define FOLDER VM_ROOT VM_MODULES "/"
#define LIST_LIMIT ((size_t)16 << 20)

/* A module's line starts with its path. In modules.dep, a colon and all that it needs follow, the most basic last. */
static char *line_find(const char *list, const char *name) {
    g_autoptr(GString) text = file_read(AT_FDCWD, list, LIST_LIMIT);
    g_autofree char *file = g_strconcat("/", name, ".ko", NULL);
    if (!text)
        return NULL;
    for (const char *at = text->str; (at = strstr(at, file)); at++) {
        const char *start = at;
        while (start > text->str && start[-1] != '\n' && start[-1] != ' ')
            start--;
        if (start == text->str || start[-1] == '\n')
            return g_strndup(start, strcspn(start, "\n"));
    }
    return NULL;
}

bool module_exists(const char *name) {
    g_autofree char *loadable = line_find(FOLDER "modules.dep", name);
    g_autofree char *built_in = line_find(FOLDER "modules.builtin", name);
    return loadable || built_in;
}

GPtrArray *modules_resolve(const char *const *names) {
    GPtrArray *paths = list_new();
    for (; *names; names++) {
        g_autofree char *line = line_find(FOLDER "modules.dep", *names);
        g_auto(GStrv) files = g_strsplit_set(line ? line : "", ": ", -1);
        for (guint i = g_strv_length(files); i-- > 0;) {
            g_autofree char *path = g_strconcat(FOLDER, files[i], NULL);
            if (*files[i])
                list_add_unique(paths, path);
        }
    }
    return paths;
}
