#include "common/system/sockets.h"

#include "common/base/text.h"
#include "common/rules/address.h"

#include <glob.h>
#include <netinet/tcp.h>

#define SOCKETS_LIMIT 256
#define COMMAND_LIMIT 200
#define PIDS_LIMIT ((size_t)4 << 20)

/* A line of /proc/net/tcp has each address as words in the machine's byte order. */
static char *address_read(const char *hex) {
    guint32 words[4] = {0};
    size_t count = strcspn(hex, ":") / 8;
    Address address;
    for (size_t i = 0; i < MIN(count, 4); i++) {
        g_autofree char *word = g_strndup(hex + i * 8, 8);
        words[i] = (guint32)g_ascii_strtoull(word, NULL, 16);
    }
    memcpy(address.bytes, words, sizeof words);
    address = count == 1 ? address_from_ipv4(words) : address;
    return address_format(&address);
}

static guint64 port_read(const char *hex) {
    return strchr(hex, ':') ? g_ascii_strtoull(strchr(hex, ':') + 1, NULL, 16) : 0;
}

static bool socket_is_wanted(GVariant *wanted, const char *local, const char *remote, bool listens) {
    if (dict_has(wanted, "dialled")) {
        g_autofree char *address = address_read(remote);
        return str_equal(address, dict_string(wanted, "dialled")) && port_read(remote) == dict_number(wanted, "port");
    }
    if (dict_number(wanted, "source-port") != 0)
        return !listens && port_read(local) == dict_number(wanted, "source-port");
    return listens;
}

/* They go by the text of their link in /proc. */
static void table_read(const char *path, GVariant *wanted, GHashTable *sockets) {
    FILE *table = fopen(path, "re");
    char line[512];
    while (table && g_hash_table_size(sockets) < SOCKETS_LIMIT && fgets(line, sizeof line, table)) {
        char local[64];
        char remote[64];
        char state[8];
        char inode[32];
        if (sscanf(line, "%*s %63s %63s %7s %*s %*s %*s %*s %*s %31s", local, remote, state, inode) != 4 ||
            !strchr(local, ':'))
            continue;
        if (!socket_is_wanted(wanted, local, remote, g_ascii_strtoull(state, NULL, 16) == TCP_LISTEN))
            continue;
        g_autofree char *address = address_read(local);
        g_hash_table_insert(
            sockets, g_strdup_printf("socket:[%s]", inode),
            g_variant_ref_sink(dict_new("address", value_text(address), "port", value_number(port_read(local)), NULL)));
    }
    if (table)
        (void)fclose(table);
}

static GVariant *holder_describe(GVariant *socket, const char *pid) {
    g_autofree char *exe_path = g_strdup_printf("/proc/%s/exe", pid);
    g_autofree char *arguments_path = g_strdup_printf("/proc/%s/cmdline", pid);
    g_autofree char *exe = g_file_read_link(exe_path, NULL);
    g_autofree char *base = g_path_get_basename(exe ? exe : "unknown");
    auto_fd int arguments = open(arguments_path, O_RDONLY | O_CLOEXEC);
    char text[COMMAND_LIMIT + 1] = {0};
    for (ssize_t i = read(arguments, text, COMMAND_LIMIT) - 1; i-- > 0;)
        text[i] = (char)(text[i] ? text[i] : ' ');
    g_autofree char *program = text_escape(base);
    g_autofree char *command = text_escape(text);
    return dict_with(socket, "program", value_text(program), "command", value_text(command), NULL);
}

static void process_search(const char *pid, GHashTable *sockets, GPtrArray *found) {
    g_autofree char *path = g_strdup_printf("/proc/%s/fd", pid);
    g_autoptr(GDir) fds = g_dir_open(path, 0, NULL);
    for (const char *fd; fds && g_hash_table_size(sockets) > 0 && (fd = g_dir_read_name(fds));) {
        g_autofree char *link = g_build_filename(path, fd, NULL);
        g_autofree char *target = g_file_read_link(link, NULL);
        GVariant *socket = target ? g_hash_table_lookup(sockets, target) : NULL;
        if (socket) {
            dicts_add(found, holder_describe(socket, pid));
            g_hash_table_remove(sockets, target);
        }
    }
}

GPtrArray *sockets_find(const char *pattern, GVariant *wanted) {
    g_autoptr(GHashTable) sockets =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_variant_unref);
    GPtrArray *found = dicts_new();
    glob_t scopes = {0};
    for (const char *const *table = STRV("/proc/self/net/tcp", "/proc/self/net/tcp6"); *table; table++)
        table_read(*table, wanted, sockets);
    for (size_t i = 0, any = glob(pattern, 0, NULL, &scopes) == 0; any && i < scopes.gl_pathc; i++) {
        g_autoptr(GString) text = file_read(AT_FDCWD, scopes.gl_pathv[i], PIDS_LIMIT);
        g_auto(GStrv) pids = g_strsplit(text ? g_strchomp(text->str) : "", "\n", -1);
        for (char **pid = pids; *pid; pid++)
            process_search(*pid, sockets, found);
    }
    globfree(&scopes);
    return found;
}
