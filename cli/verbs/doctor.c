/* sandboxctl doctor: the daemon's findings about the machine, and then a real sandbox. */
#include "cli/verbs/verbs.h"
#include "common/client/daemon.h"
#include "common/client/print.h"
#include "common/protocol/exit-line.h"
#include "common/protocol/finding.h"
#include "common/protocol/vm.h"

/* Looks a name up, which takes the gateway, and then ends. */
#define PROBE "getent hosts doctor.localhost"
#define PROBE_TIMEOUT (20 * SECONDS)

static bool probe_run(GVariant *sandbox, GError **error) {
    g_auto(Fds) fds = {0};
    g_autoptr(GVariant) process = sandbox_call(sandbox, "Exec", value_bytes_list(STRV("/bin/sh", "-c", PROBE)),
                                               dict_new("timeout", value_number(PROBE_TIMEOUT), NULL), &fds, error);
    if (!process)
        return false;
    auto_fd int control = fds_take(&fds, process, "control");
    g_autoptr(GString) lines = fd_read_all(control, 65536);
    if (!lines || exit_status_find(lines->str) != 0)
        return error_set(error, ERROR_FAILED, "`" PROBE "` fails inside; see `journalctl -u 'sandbox-*'`");
    return true;
}

static bool trial_run(GError **error) {
    g_autofree char *workspace = g_dir_make_tmp("sandboxctl-doctor-XXXXXX", error);
    g_auto(Fds) lease = {0};
    if (!workspace)
        return false;
    g_autoptr(GVariant) sandbox =
        manager_call("Create", NULL, dict_new("workspace", value_bytes(workspace), "ephemeral", value_flag(true), NULL),
                     &lease, error);
    bool works = sandbox && probe_run(sandbox, error);
    g_autoptr(GVariant) removed =
        sandbox ? sandbox_call(sandbox, "Remove", NULL, dict_new("force", value_flag(true), NULL), NULL, NULL) : NULL;
    rmdir(workspace);
    return works;
}

static void kvm_check(GPtrArray *findings) {
    bool used = false;
    for (unsigned i = 0; i < findings->len; i++)
        used = used || str_equal(dict_string(findings->pdata[i], "detail"), VM_USES_KVM);
    if (used && access(VM_KVM, R_OK | W_OK) < 0)
        finding_add_status(findings, "kvm", "warning", "--isolation vm needs " VM_KVM ", which you cannot open",
                           VM_KVM_ADVICE);
}

static GPtrArray *findings_collect(void) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GVariant) machine = manager_call("Diagnose", NULL, NULL, NULL, &error);
    GPtrArray *findings = dicts_unpack(machine);
    finding_add(findings, "service", machine, machine ? "sandboxd answers" : error->message,
                "install sandboxd on a machine that runs systemd, or use `sudo ./try` from its source");
    if (!machine)
        return findings;
    kvm_check(findings);
    bool works = trial_run(&error);
    finding_add(findings, "sandbox", works,
                works ? "a trial sandbox started, ran a command and reached its gateway" : error->message,
                "mend what this names; if that is a part of the kernel, the README lists what sandboxd needs of it");
    return findings;
}

int verb_doctor(const Arguments *arguments, GError **error) {
    g_autoptr(GPtrArray) findings = findings_collect();
    bool json = arguments_flag(arguments, OPTION_JSON);
    bool healthy = true;
    for (unsigned i = 0; i < findings->len; i++) {
        GVariant *finding = findings->pdata[i];
        g_autofree char *detail = value_show(finding, "detail");
        g_autofree char *advice = value_show(finding, "advice");
        healthy = healthy && !str_equal(dict_string(finding, "status"), "failed");
        if (!json)
            printf("%-7s %-13s %s\n", dict_string(finding, "status"), dict_string(finding, "name"), detail);
        if (!json && *advice)
            printf("%-21s %s\n", "", advice);
    }
    g_autoptr(GVariant) all = g_variant_ref_sink(dicts_pack(findings));
    if (json)
        print_json(all);
    return healthy ? EXIT_SUCCESS : EXIT_FAILURE;
}
