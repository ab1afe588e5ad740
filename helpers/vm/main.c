/* sandbox-vm: starts QEMU and its file servers, or runsc, and stays until one of them exits. Init runs it as the owner,
 * in a scope of its own. Its stdin is a socket on which init sends requests, and what it prints goes to the console. */
#include "common/protocol/vm.h"
#include "helpers/vm/launcher.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#define CONTROL STDIN_FILENO

static Machine machine = {.name = "QEMU", .disk = -1, .ram = -1, .devices = -1};

static void request_answer(Wire *request) {
    g_autoptr(GError) error = NULL;
    g_auto(Fds) fds = {0};
    GVariant *reply = NULL;
    if (wire_is(request, "start") && str_equal(dict_string(request->body, "isolation"), "gvisor"))
        reply = gvisor_start(&machine, request, &error);
    else if (wire_is(request, "start"))
        reply = machine_start(&machine, request, &error);
    else if (wire_is(request, "save"))
        reply = machine_save(&machine, &fds, &error);
    else if (!monitor_run("cont", &error))
        g_printerr("%s\n", error->message);

    if (request->serial == 0 && error)
        _exit(EXIT_FAILURE);
    if (error)
        wire_send_error(CONTROL, request->serial, error);
    else if (request->serial != 0)
        wire_send(CONTROL, "reply", request->serial, reply, &fds);
}

/* True once one of the children has ended. */
static bool signal_handle(int signals) {
    struct signalfd_siginfo info = {0};
    int status = 0;
    if (read(signals, &info, sizeof info) > 0 && info.ssi_signo == VM_STOP_SIGNAL)
        kill(1, VM_STOP_SIGNAL);
    pid_t ended = waitpid(-1, &status, WNOHANG);
    if (ended <= 0)
        return false;
    if (WIFSIGNALED(status))
        g_printerr("%s was killed: %s\n", ended == machine.child ? machine.name : "virtiofsd",
                   strsignal(WTERMSIG(status)));
    if (machine.child > 0 && ended != machine.child) {
        kill(machine.child, SIGTERM);
        waitpid(machine.child, NULL, 0);
    }
    return true;
}

/* When we exit, init kills whatever is left. */
int main(void) {
    if (getppid() != 1) {
        g_printerr("sandbox-vm is started by sandboxd; see sandboxctl --help\n");
        return EXIT_FAILURE;
    }
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, VM_STOP_SIGNAL);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    struct pollfd sources[] = {{CONTROL, POLLIN}, {signalfd(-1, &awaited, SFD_CLOEXEC), POLLIN}, {-1, POLLIN}};
    while (poll(sources, G_N_ELEMENTS(sources), -1) >= 0 || errno == EINTR) {
        if (sources[1].revents && signal_handle(sources[1].fd))
            break;
        if (sources[2].revents)
            seccheck_accept();
        sources[2].fd = seccheck_listener();
        if (!sources[0].revents)
            continue;
        g_autoptr(Wire) request = wire_receive(CONTROL);
        if (!request)
            break;
        request_answer(request);
        sources[2].fd = seccheck_listener();
    }
    _exit(EXIT_SUCCESS);
}
