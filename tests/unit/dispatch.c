/* The dispatcher calls a job only as whom its table says. */
#include "common/system/dispatch.h"
#include "common/system/account.h"
#include "common/system/privilege.h"
#include "tests/unit/tests.h"

#include <sys/wait.h>

#define OWNER 4711

static unsigned calls;
static uid_t step_uid = (uid_t)-1;

static bool step_note(JobContext *job, GError **error) {
    calls++;
    step_uid = geteuid();
    return true;
}

static bool step_fail(JobContext *job, GError **error) {
    return error_set(error, ERROR_FAILED, "no store");
}

static GVariant *job_note(JobContext *job, GError **error) {
    calls++;
    return dict_new("uid", value_number(geteuid()), "raises", value_flag(privilege_raise(true, NULL)), NULL);
}

static const JobSpec jobs[] = {
    {"given", RUN_AS_OWNER, account_given, step_note, job_note},
    {"looked-up", RUN_AS_OWNER, account_lookup, step_note, job_note},
    {"refreshed", RUN_AS_OWNER_WITH_RESERVE, account_refresh, step_note, job_note},
    {"reserve", RUN_AS_OWNER_WITH_RESERVE, account_given, step_note, job_note},
    {"root-for-owner", RUN_AS_ROOT, account_given, .run = job_note},
    {"failing", RUN_AS_OWNER, account_given, step_fail, job_note},
    {"ownerless", RUN_AS_OWNER, .run = job_note},
    {"undeclared", .find_owner = account_given, .run = job_note},
    {NULL},
};

static GVariant *request_for(GVariant *uid) {
    GVariant *groups = g_variant_new_array(G_VARIANT_TYPE_UINT32, NULL, 0);
    return dict_new("user", dict_new("uid", uid, "gid", value_number(OWNER), "groups", groups, NULL), NULL);
}

static GVariant *dispatch(const char *name, GVariant *request, GError **error) {
    g_autoptr(GVariant) body = g_variant_ref_sink(request);
    Wire message = {.type = (char *)name, .body = body};
    return dispatch_run(&(JobProgram){"test", jobs}, &message, error);
}

static void refusal_check(const char *name, GVariant *request) {
    g_autoptr(GError) error = NULL;
    calls = 0;
    g_assert_null(dispatch(name, request, &error));
    g_assert_nonnull(error);
    g_assert_cmpuint(calls, ==, 0);
}

static void test_no_user(void) {
    for (const char *const *name = STRV("given", "looked-up", "refreshed", "root-for-owner"); *name; name++) {
        refusal_check(*name, dict_new(NULL));
        refusal_check(*name, dict_new("uid", value_text("0"), NULL));
        refusal_check(*name, request_for(NULL));
        refusal_check(*name, request_for(value_text("4711")));
    }
}

static void test_refusals(void) {
    for (const char *const *name = STRV("failing", "ownerless", "undeclared", "unknown"); *name; name++)
        refusal_check(*name, request_for(value_number(OWNER)));
}

/* In a child, since there is no way back. */
static void identity_check(const char *name, bool raises) {
    pid_t child = fork();
    if (child == 0) {
        GVariant *reply = dispatch(name, request_for(value_number(OWNER)), NULL);
        bool right = step_uid == 0 && dict_number(reply, "uid") == OWNER && dict_flag(reply, "raises") == raises;
        _exit(right ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status = -1;
    waitpid(child, &status, 0);
    g_assert_cmpint(status, ==, 0);
}

static void test_identities(void) {
    if (geteuid() != 0) {
        g_test_skip("only root can change its user");
        return;
    }
    identity_check("given", false);
    identity_check("reserve", true);
}

void dispatch_tests_add(void) {
    g_test_add_func("/dispatch/no-user", test_no_user);
    g_test_add_func("/dispatch/refusals", test_refusals);
    g_test_add_func("/dispatch/identities", test_identities);
}
