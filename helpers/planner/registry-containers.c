/* @dockerhub and @ghcr: the hosts that an anonymous pull needs. A registry redirects to other hosts for the layers. */
#include "helpers/planner/registry.h"

static void hosts_allow(Planner *planner, const char *const *hosts) {
    for (; *hosts; hosts++)
        planner_add_rule(planner, "allow", *hosts);
}

void registry_add_dockerhub(Planner *planner) {
    hosts_allow(planner, STRV("registry-1.docker.io", "auth.docker.io", "production.cloudflare.docker.com",
                              "production.cloudfront.docker.com",
                              "docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com"));
}

void registry_add_ghcr(Planner *planner) {
    hosts_allow(planner, STRV("ghcr.io", "pkg-containers.githubusercontent.com"));
}
