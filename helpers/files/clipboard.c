/* Stands in for the user's clipboard. It holds only an image that sandboxctl has sent at the paste key, so a program
 * here has no way to ask for one. */
#include "common/protocol/layout.h"
#include "helpers/files/files.h"
#include "helpers/files/stream.h"

#include <sys/stat.h>

#define LATEST DESKTOP_FOLDER "/clipboard.png"
#define SCRIPT "#!/bin/sh\nexec " FILES_INSIDE " clipboard \"$@\"\n"
#define IMAGE_TYPE "image/png"
/* So that a later paste of text doesn't bring the image again. */
#define KEPT_SECONDS 10

bool job_paste(GError **error) {
    g_autoptr(GString) image = fd_read_all(STDIN_FILENO, PASTE_LIMIT);
    g_autofree char *path = g_strdup_printf("/tmp/pasted-%08x.png", g_random_int());
    if (!image)
        return error_errno(error, "cannot read the image");
    unlink(LATEST);
    if (image->len == 0)
        return true;
    if (g_mkdir_with_parents(DESKTOP_FOLDER, 0700) < 0)
        return path_fail("make the folder", DESKTOP_FOLDER, error);
    for (const char *const *program = STRV(DESKTOP_FOLDER "/xclip", DESKTOP_FOLDER "/wl-paste"); *program; program++)
        if (!g_file_set_contents_full(*program, SCRIPT, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0700, error))
            return false;
    if (!g_file_set_contents_full(path, image->str, (gssize)image->len, G_FILE_SET_CONTENTS_NONE, 0600, error))
        return false;
    if (symlink(path, LATEST) < 0)
        return path_fail("make the link", LATEST, error);
    return fputs(path, stdout) >= 0;
}

static bool arguments_end_with_any(char **argv, const char *const *endings) {
    for (; *argv; argv++)
        for (const char *const *ending = endings; *ending; ending++)
            if (g_str_has_suffix(*argv, *ending))
                return true;
    return false;
}

int job_clipboard(char **argv) {
    struct stat st;
    if (lstat(LATEST, &st) < 0 || time(NULL) - st.st_mtime > KEPT_SECONDS)
        return EXIT_FAILURE;
    if (arguments_end_with_any(argv, STRV("TARGETS", "--list-types")) ||
        g_strv_contains((const char *const *)argv, "-l"))
        return puts(IMAGE_TYPE) < 0;
    g_autoptr(GString) image = file_read(AT_FDCWD, LATEST, PASTE_LIMIT);
    bool wanted = arguments_end_with_any(argv, STRV(IMAGE_TYPE, "image"));
    return image && wanted && fd_write_all(STDOUT_FILENO, image->str, image->len) ? EXIT_SUCCESS : EXIT_FAILURE;
}
