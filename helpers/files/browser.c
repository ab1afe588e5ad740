/* Stands in for a browser: an address goes to `sandboxctl agent`, which offers it to the user. The socket is abstract,
 * so it is gone as soon as nobody listens. */
#include "common/protocol/layout.h"
#include "helpers/files/files.h"
#include "helpers/files/stream.h"

#include <sys/socket.h>
#include <sys/un.h>

#define SCRIPT "#!/bin/sh\nexec " FILES_INSIDE " browse \"$SANDBOX_BROWSER\" \"$1\"\n"

static struct sockaddr_un socket_address(const char *name) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_strlcpy(address.sun_path + 1, name, sizeof address.sun_path - 1);
    return address;
}

bool job_browse(const char *name, const char *url, GError **error) {
    struct sockaddr_un address = socket_address(name);
    auto_fd int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (strlen(url) > BROWSER_URL_LIMIT || strchr(url, '\n'))
        return error_set(error, ERROR_INVALID, "an address is one line of at most %d bytes", BROWSER_URL_LIMIT);
    if (sendto(fd, url, strlen(url), MSG_DONTWAIT, (struct sockaddr *)&address, sizeof address) < 0)
        return error_set(error, ERROR_FAILED, "nobody is there to open a browser: show the user the address");
    return true;
}

bool job_browser(const char *name, GError **error) {
    struct sockaddr_un address = socket_address(name);
    auto_fd int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (g_mkdir_with_parents(DESKTOP_FOLDER, 0700) < 0)
        return path_fail("make the folder", DESKTOP_FOLDER, error);
    if (!g_file_set_contents_full(BROWSER_INSIDE, SCRIPT, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0700, error))
        return false;
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return error_errno(error, "cannot listen for addresses");
    /* The first line is empty, and says that we listen. */
    char line[BROWSER_URL_LIMIT + 1];
    for (ssize_t size = 0; size >= 0; size = recv(fd, line, BROWSER_URL_LIMIT, 0)) {
        line[size] = '\n';
        if (!fd_write_all(STDOUT_FILENO, line, (size_t)size + 1))
            break;
    }
    return true;
}
