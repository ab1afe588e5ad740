/* A company's certificate authority that the host trusts is trusted inside too. Most tools read the host's bundle by
 * themselves; these variables are for those that bring their own. */
#include "common/protocol/layout.h"
#include "helpers/planner/registry.h"

#define LOCAL_ANCHORS                                                                                                  \
    STRV("/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors", "/etc/pki/trust/anchors",             \
         "/etc/ca-certificates/trust-source/anchors")

static bool host_has_own_anchors(void) {
    for (const char *const *path = LOCAL_ANCHORS; *path; path++) {
        g_autoptr(GDir) folder = g_dir_open(*path, 0, NULL);
        if (folder && g_dir_read_name(folder))
            return true;
    }
    return false;
}

static void variable_set(Planner *planner, const char *name, const char *fallback) {
    const char *chosen = planner_getenv(planner, name);
    g_autofree char *own =
        chosen && !g_strv_contains(CERTIFICATE_BUNDLES, chosen) ? registry_share_certificates(planner, chosen) : NULL;
    registry_setenv(planner, name, own ? own : fallback);
}

void certificates_add(Planner *planner) {
    const char *bundle = certificate_bundle_find();
    const char *inside = planner->image && bundle ? BUNDLE_INSIDE : bundle;
    planner->origin = "your certificates";
    variable_set(planner, "SSL_CERT_FILE", inside);
    variable_set(planner, "NODE_EXTRA_CA_CERTS", inside);
    /* This one overrides what a program or pip's settings choose, so it is set only where it is needed. */
    variable_set(planner, "REQUESTS_CA_BUNDLE",
                 host_has_own_anchors() && !planner->pip_has_certificates ? inside : NULL);
    variable_set(planner, "CURL_CA_BUNDLE", planner->image ? inside : NULL);
    variable_set(planner, "GIT_SSL_CAINFO", planner->image ? inside : NULL);
}
