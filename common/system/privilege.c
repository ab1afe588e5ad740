#include "common/system/privilege.h"

#include "common/base/dict.h"

#include <grp.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static bool capabilities_set(guint32 effective, guint32 permitted) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = {{.effective = effective, .permitted = permitted}};
    return syscall(SYS_capset, &header, data) == 0;
}

bool privilege_check_user(GVariant *user, GError **error) {
    g_autoptr(GVariant) uid = dict_lookup(user, "uid", "t");
    g_autoptr(GVariant) gid = dict_lookup(user, "gid", "t");
    g_autoptr(GVariant) groups = dict_lookup(user, "groups", "au");
    /* A missing number would read as 0, which is root. */
    if (!uid || !gid || !groups)
        return error_set(error, ERROR_FAILED, "the owner's identity is incomplete");
    return true;
}

static bool groups_take(GVariant *user, GError **error) {
    if (!privilege_check_user(user, error))
        return false;
    g_autoptr(GVariant) list = dict_lookup(user, "groups", "au");
    gsize count = 0;
    const gid_t *groups = g_variant_get_fixed_array(list, &count, sizeof(gid_t));
    if (setgroups(count, groups) < 0)
        return error_errno(error, "cannot take the user's groups");
    return true;
}

static bool identity_take(GVariant *user, GError **error) {
    uid_t uid = (uid_t)dict_number(user, "uid");
    gid_t gid = (gid_t)dict_number(user, "gid");
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0 ||
        prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return error_errno(error, "cannot become user %u", uid);
    return true;
}

bool privilege_drop_in(GVariant *user, int namespace, GError **error) {
    if (!groups_take(user, error))
        return false;
    if (namespace >= 0 && setns(namespace, CLONE_NEWUSER) < 0)
        return error_errno(error, "cannot enter the user namespace");
    for (int capability = 0, held; (held = prctl(PR_CAPBSET_READ, capability, 0, 0, 0)) >= 0; capability++)
        if (held && prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) < 0)
            return error_errno(error, "cannot empty the capability bounding set");
    /* Without NOROOT, uid 0 is granted capabilities at each exec. */
    if (prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED, 0, 0, 0) < 0)
        return error_errno(error, "cannot lock the secure bits");
    if (!identity_take(user, error))
        return false;
    return privilege_renounce(error);
}

bool privilege_drop(GVariant *user, GError **error) {
    return privilege_drop_in(user, -1, error);
}

bool privilege_lower(GVariant *user, GError **error) {
    if (prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0)
        return error_errno(error, "cannot keep capabilities in reserve");
    if (!groups_take(user, error))
        return false;
    if (!identity_take(user, error))
        return false;
    return privilege_raise(false, error);
}

bool privilege_raise(bool raised, GError **error) {
    guint32 admin = CAP_TO_MASK(CAP_SYS_ADMIN);
    if (!capabilities_set(raised ? admin : 0, admin))
        return error_errno(error, "cannot change capabilities");
    return true;
}

bool privilege_renounce(GError **error) {
    if (!capabilities_set(0, 0))
        return error_errno(error, "cannot drop capabilities");
    return true;
}

bool privilege_borrow(GVariant *user) {
    g_autoptr(GVariant) list = g_variant_lookup_value(user, "groups", G_VARIANT_TYPE("au"));
    gsize count = 0;
    const gid_t *groups = list ? g_variant_get_fixed_array(list, &count, sizeof(gid_t)) : NULL;
    uid_t uid = (uid_t)dict_number(user, "uid");
    gid_t gid = (gid_t)dict_number(user, "gid");
    /* These two report a failure only by what a second call returns. */
    setfsgid(gid);
    setfsuid(uid);
    bool borrowed =
        groups && setgroups(count, groups) == 0 && (gid_t)setfsgid(gid) == gid && (uid_t)setfsuid(uid) == uid;
    if (!borrowed)
        privilege_return();
    return borrowed;
}

void privilege_return(void) {
    setfsuid(0);
    setfsgid(0);
    setgroups(0, NULL);
}

bool privilege_charge_to(uid_t id) {
    if (id != 0)
        return prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0) == 0 && seteuid(id) == 0;
    return seteuid(0) == 0 && prctl(PR_SET_SECUREBITS, 0, 0, 0, 0) == 0;
}
