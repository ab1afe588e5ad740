#include "cli/paste.h"

#include "cli/agent/host.h"
#include "common/base/dict.h"
#include "common/protocol/layout.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

/* Ctrl-V, also as the kitty protocol and xterm's modifyOtherKeys report it. A terminal's answers to a program's queries
 * have none of these forms. */
#define PASTE_KEY "\\A(\026|\033\\[(118(:\\d*){0,2};(5|69|133|197)(:1)?u|27;5;118~))\\z"
#define KEY_LIMIT 32
#define PNG_SIGNATURE "\x89PNG"
#define PATIENCE (10 * SECONDS)

static char *sandbox_name;
static bool takes_path;
static GStrv environment;

void paste_enable(GVariant *sandbox, const char *kind) {
    if (!kind || !isatty(STDIN_FILENO))
        return;
    g_autoptr(GPtrArray) untrusted = host_list_writable(NULL);
    if (!untrusted)
        return;
    environment = host_environment(untrusted);
    sandbox_name = g_strdup(dict_string(sandbox, "name"));
    takes_path = str_equal(kind, "path");
}

/* Its stdout; NULL if it fails, or takes too long. input may be -1. */
static GString *program_ask(const char *const *argv, int input) {
    GSpawnFlags flags = G_SPAWN_SEARCH_PATH_FROM_ENVP | G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDERR_TO_DEV_NULL;
    auto_fd int output = -1;
    GPid pid = 0;
    if (!g_spawn_async_with_pipes_and_fds("/", argv, (const char *const *)environment, flags, host_child_detach, NULL,
                                          input, -1, -1, NULL, NULL, 0, &pid, NULL, &output, NULL, NULL))
        return NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    gint64 deadline = deadline_in(PATIENCE);
    ssize_t size = -1;
    for (char chunk[65536]; text->len <= PASTE_LIMIT &&
                            poll(&(struct pollfd){output, POLLIN}, 1, deadline_timeout(deadline)) > 0 &&
                            (size = read(output, chunk, sizeof chunk)) > 0;)
        g_string_append_len(text, chunk, size);
    if (size != 0)
        kill(pid, SIGKILL);
    int status = -1;
    waitpid(pid, &status, 0);
    return status == 0 && size == 0 ? g_steal_pointer(&text) : NULL;
}

/* NULL if it has none. Some owners of the clipboard answer a request for an image with their text. */
static GString *clipboard_read_image(void) {
    const char *const *wayland = STRV("wl-paste", "--no-newline", "--type", "image/png");
    const char *const *x11 = STRV("xclip", "-selection", "clipboard", "-t", "image/png", "-o");
    const char *const *readers[] = {getenv("WAYLAND_DISPLAY") ? wayland : NULL, getenv("DISPLAY") ? x11 : NULL};
    for (size_t i = 0; i < G_N_ELEMENTS(readers); i++) {
        g_autoptr(GString) image = readers[i] ? program_ask(readers[i], -1) : NULL;
        if (image && g_str_has_prefix(image->str, PNG_SIGNATURE))
            return g_steal_pointer(&image);
    }
    return NULL;
}

/* Returns its path inside. The bus belongs to the main thread, so another sandboxctl carries it. */
static GString *image_send(const GString *image) {
    auto_fd int input = memfd_create("image", MFD_CLOEXEC);
    if (input < 0 || (image && !fd_write_all(input, image->str, image->len)) || lseek(input, 0, SEEK_SET) < 0)
        return NULL;
    return program_ask(STRV("/proc/self/exe", "exec", sandbox_name, "--", FILES_INSIDE, "paste"), input);
}

char *paste_attend(const char *keys, size_t size) {
    static bool has_sent;
    g_autofree char *key = sandbox_name && size <= KEY_LIMIT ? g_strndup(keys, size) : NULL;
    if (!key || strlen(key) < size || !g_regex_match_simple(PASTE_KEY, key, G_REGEX_RAW, 0))
        return NULL;
    g_autoptr(GString) image = clipboard_read_image();
    /* Without one, the last is taken back. */
    g_autoptr(GString) path = image || has_sent ? image_send(image) : NULL;
    has_sent = image != NULL;
    return takes_path && image && path ? g_strconcat("\033[200~", path->str, "\033[201~", NULL) : NULL;
}
