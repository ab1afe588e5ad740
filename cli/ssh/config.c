/* The verb ssh-config. Our settings have a file of their own, and the user's file gains one line. */
#include "cli/ssh/ssh.h"
#include "common/client/print.h"

#include <sys/file.h>
#include <sys/stat.h>

#define OWN_FOLDER "sandboxd"
#define INCLUDE "Include ~/.ssh/" OWN_FOLDER "/config"
#define FILE_LIMIT (16 << 20)

/* ssh keeps the first value that it reads, so each of these beats a later `Host *`. The name goes to a shell in single
 * quotes, and the patterns leave out the names that could end those in any shell. */
static const char settings[] = "# Written by `sandboxctl ssh-config`, which replaces this file.\n"
                               "Host *" SSH_SUFFIX " \"!*'*\" !*\\\\* !*!*\n"
                               "    ProxyCommand %s ssh-proxy -- '%%n'\n"
                               "    ProxyUseFdpass no\n"
                               "    CanonicalizeHostname no\n"
                               "    ControlPath none\n"
                               "    User \"%s\"\n"
                               "    IdentityFile ~/.ssh/" OWN_FOLDER "/key\n"
                               "    IdentitiesOnly yes\n"
                               "    PubkeyAuthentication yes\n"
                               "    PubkeyAcceptedAlgorithms ssh-ed25519\n"
                               "    PreferredAuthentications publickey\n"
                               "    # The sandbox gets nothing of yours.\n"
                               "    IdentityAgent none\n"
                               "    AddKeysToAgent no\n"
                               "    PKCS11Provider none\n"
                               "    ForwardAgent no\n"
                               "    ForwardX11 no\n"
                               "    GSSAPIDelegateCredentials no\n"
                               "    Tunnel no\n"
                               "    GatewayPorts no\n"
                               "    PermitLocalCommand no\n"
                               "    SetEnv SANDBOXD_SSH=1\n"
                               "    # sandboxd decides who answers, so a host key would prove nothing.\n"
                               "    StrictHostKeyChecking no\n"
                               "    UserKnownHostsFile /dev/null\n"
                               "    GlobalKnownHostsFile /dev/null\n"
                               "    KnownHostsCommand none\n"
                               "    UpdateHostKeys no\n"
                               "    VerifyHostKeyDNS no\n"
                               "    LogLevel ERROR\n";

char *ssh_path(const char *name) {
    return g_build_filename(g_get_home_dir(), ".ssh", name, NULL);
}

/* Returns our folder, locked. */
static int folder_claim(GError **error) {
    g_autofree char *path = ssh_path(OWN_FOLDER);
    auto_fd int folder = g_mkdir_with_parents(path, 0700) < 0 ? -1 : open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0 && flock(folder, LOCK_EX) == 0)
        return fd_steal(&folder);
    error_format_errno(error, "cannot use the folder %s", path);
    return -1;
}

static char *keygen_run(const char *const *argv, GError **error) {
    g_autofree char *output = NULL;
    int status = 0;
    if (!g_spawn_sync(NULL, (char **)argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, &output, NULL, &status, error))
        g_prefix_error(error, "install the package openssh-client: ");
    else if (!g_spawn_check_wait_status(status, error))
        g_prefix_error(error, "ssh-keygen failed; delete ~/.ssh/" OWN_FOLDER ", and run `sandboxctl ssh-config`: ");
    else
        return g_strchomp(g_steal_pointer(&output));
    return NULL;
}

char *ssh_public_key(GError **error) {
    auto_fd int folder = folder_claim(error);
    g_autofree char *path = ssh_path(OWN_FOLDER "/key");
    if (folder < 0)
        return NULL;
    if (access(path, F_OK) < 0) {
        g_autofree char *made =
            keygen_run(STRV("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "sandboxd", "-f", path), error);
        if (!made)
            return NULL;
    }
    return keygen_run(STRV("ssh-keygen", "-y", "-P", "", "-f", path), error);
}

static char *settings_build(GError **error) {
    g_autofree char *program = g_file_read_link("/proc/self/exe", error);
    if (!program)
        return NULL;
    if (strpbrk(program, "\n\"\\'%") || strpbrk(g_get_user_name(), "\n\"\\%")) {
        error_format(error, ERROR_UNSUPPORTED, "ssh's settings cannot hold the path %s or the user name %s", program,
                     g_get_user_name());
        return NULL;
    }
    g_autofree char *quoted = g_shell_quote(program);
    return g_strdup_printf(settings, quoted, g_get_user_name());
}

/* After a Host or Match line, it would hold only for that block. */
static bool include_is_in_force(const char *config) {
    g_auto(GStrv) lines = g_strsplit(config, "\n", -1);
    for (char **line = lines; *line; line++) {
        if (str_equal(g_strstrip(*line), INCLUDE))
            return true;
        if (g_regex_match_simple("^(host|match)[\\s=]", *line, G_REGEX_CASELESS | G_REGEX_RAW, 0))
            return false;
    }
    return false;
}

static bool text_save(const char *path, const char *text, size_t size, mode_t mode, GError **error) {
    mode_t mask = umask(0);
    bool saved = g_file_set_contents_full(
        path, text, (gssize)size, G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, (int)mode, error);
    umask(mask);
    return saved;
}

/* A link, as into a folder of dotfiles, stays a link. */
static bool include_add(const char *path, GError **error) {
    struct stat st;
    if (lstat(path, &st) < 0 && errno == ENOENT)
        return text_save(path, INCLUDE "\n", strlen(INCLUDE "\n"), 0600, error);
    g_autofree char *real = realpath(path, NULL);
    g_autoptr(GString) text = real ? file_read(AT_FDCWD, real, FILE_LIMIT) : NULL;
    if (!text || stat(real, &st) < 0)
        return error_errno(error, "cannot read it");
    if (include_is_in_force(text->str))
        return true;
    if (access(real, W_OK) < 0)
        return error_errno(error, "cannot write it");
    if (st.st_nlink > 1 || st.st_uid != getuid())
        return error_set(error, ERROR_CONFLICT, "it has another hard link or another owner");
    g_string_prepend(text, INCLUDE "\n\n");
    return text_save(real, text->str, text->len, st.st_mode & 0777, error);
}

int verb_ssh_config(const Arguments *arguments, GError **error) {
    g_autofree char *text = settings_build(error);
    g_autofree char *key = text ? ssh_public_key(error) : NULL;
    g_autofree char *own = ssh_path(OWN_FOLDER "/config");
    g_autofree char *users = ssh_path("config");
    auto_fd int folder = key ? folder_claim(error) : -1;
    if (folder < 0 || !text_save(own, text, strlen(text), 0600, error))
        return STATUS_FAILURE;
    if (!include_add(users, error)) {
        g_prefix_error(error, "make `" INCLUDE "` the first line of %s yourself; it is unchanged: ", users);
        return STATUS_FAILURE;
    }
    (void)fputs(text, stdout);
    (void)fflush(stdout);
    print_message("%s includes these settings, so `ssh NAME" SSH_SUFFIX "` reaches any of your sandboxes", users);
    return EXIT_SUCCESS;
}
