#include "helpers/files/sshd.h"

#include "common/protocol/layout.h"

#include <sys/stat.h>

/* On the sandbox's own tmpfs, so nothing here outlasts a stop. */
#define FOLDER "/run/sandbox-ssh"
#define HOST_KEY FOLDER "/host-key"
#define AUTHORIZED FOLDER "/authorized"
#define CONFIG FOLDER "/config"

/* This is no boundary, since the sandbox can tamper with its own server. The client's settings are. */
static const char settings[] = "HostKey " HOST_KEY "\n"
                               "AuthorizedKeysFile " AUTHORIZED "\n"
                               "AuthenticationMethods publickey\n"
                               "StrictModes no\n"
                               "LoginGraceTime 0\n"
                               "LogLevel FATAL\n"
                               "PrintMotd no\n"
                               "AllowAgentForwarding no\n"
                               "X11Forwarding no\n"
                               "AllowTcpForwarding local\n"
                               "AllowStreamLocalForwarding local\n"
                               "AcceptEnv LANG LC_* GIT_PROTOCOL\n"
                               "Subsystem sftp internal-sftp\n";

static char *program_find(const char *name) {
    g_auto(GStrv) folders = g_strsplit(DEFAULT_PATH, ":", -1);
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *path = g_build_filename(*folder, name, NULL);
        if (access(path, X_OK) == 0)
            return g_steal_pointer(&path);
    }
    return NULL;
}

/* Of several connections that arrive at once, the first to finish provides the key. */
static bool host_key_make(const char *keygen, GError **error) {
    char folder[] = FOLDER "/new-XXXXXX";
    int status = 0;
    if (access(HOST_KEY, F_OK) == 0)
        return true;
    if (!mkdtemp(folder))
        return error_errno(error, "cannot write to " FOLDER);
    g_autofree char *key = g_strconcat(folder, "/key", NULL);
    const char *argv[] = {keygen, "-q", "-t", "ed25519", "-N", "", "-f", key, NULL};
    if (!g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL, NULL, &status, error) ||
        !g_spawn_check_wait_status(status, error))
        return error_prefix(error, "cannot make a host key: ");
    if (link(key, HOST_KEY) == 0 || errno == EEXIST)
        return true;
    return error_errno(error, "cannot write " HOST_KEY);
}

/* sshd gives a session none of its own variables. They go in the file, since other users can read a command line.
 * The file has no way to write a line break, and TERM is the client's to choose. */
static void environment_add(GString *config) {
    g_string_append(config, "SetEnv");
    for (char **assignment = environ; *assignment; assignment++) {
        if (strchr(*assignment, '\n') || g_str_has_prefix(*assignment, "TERM="))
            continue;
        g_string_append(config, " \"");
        for (const char *at = *assignment; *at; at++)
            g_string_append_printf(config, "%s%c", strchr("\"\\", *at) ? "\\" : "", *at);
        g_string_append_c(config, '"');
    }
    g_string_append_c(config, '\n');
}

bool job_sshd(const char *key, GError **error) {
    g_autofree char *sshd = program_find("sshd");
    g_autofree char *keygen = program_find("ssh-keygen");
    g_autoptr(GString) config = g_string_new(settings);
    if (!sshd || !keygen)
        return error_set(error, ERROR_UNSUPPORTED,
                         "ssh to a sandbox needs OpenSSH's sshd and ssh-keygen: install the package openssh-server on "
                         "this machine. Its service can stay off");
    if (mkdir(FOLDER, 0700) < 0 && errno != EEXIST)
        return error_errno(error, "cannot make " FOLDER);
    environment_add(config);
    if (!host_key_make(keygen, error) || !g_file_set_contents(AUTHORIZED, key, -1, error) ||
        !g_file_set_contents(CONFIG, config->str, -1, error))
        return false;
    umask(022);
    execl(sshd, sshd, "-i", "-e", "-f", CONFIG, NULL);
    return error_errno(error, "cannot run %s", sshd);
}
