/* The verb ssh-proxy: ssh's ProxyCommand. It joins ssh to an sshd that runs inside as an ordinary command. */
#include "cli/session.h"
#include "cli/ssh/ssh.h"
#include "common/base/text.h"
#include "common/client/daemon.h"
#include "common/protocol/layout.h"

#include <signal.h>

static GVariant *host_find(const char *host, GError **error) {
    if (!host || !g_str_has_suffix(host, SSH_SUFFIX)) {
        error_format(error, ERROR_INVALID, "ssh runs this verb: use `sandboxctl ssh-config`, then `ssh NAME.sandbox`");
        return NULL;
    }
    if (getuid() == 0) {
        error_format(error, ERROR_UNSUPPORTED,
                     "as root, sshd needs privileges that no sandbox has: use an ordinary user's sandbox, or "
                     "`sandboxctl shell`");
        return NULL;
    }
    g_autofree char *name = g_strndup(host, strlen(host) - strlen(SSH_SUFFIX));
    return name_check("sandbox", name, error) ? sandbox_find(name, error) : NULL;
}

int verb_ssh_proxy(const Arguments *arguments, GError **error) {
    const char *host = arguments_name(arguments);
    g_autoptr(GVariant) sandbox = host_find(host, error);
    g_autofree char *key = sandbox && ssh_client_check(host, error) ? ssh_public_key(error) : NULL;
    g_auto(Fds) fds = {0};
    g_autoptr(GVariant) process = key ? sandbox_call(sandbox, "Exec", value_bytes_list(STRV(FILES_INSIDE, "sshd", key)),
                                                     dict_new("caller-env", value_environment(), NULL), &fds, error)
                                      : NULL;
    if (!process)
        return STATUS_FAILURE;
    /* ssh hangs up on us as it exits. Leaving before sshd does would kill what the session left in the background,
     * such as tmux or an editor's server. */
    (void)signal(SIGHUP, SIG_IGN);
    return session_run(process, &fds, sandbox, error);
}
