/* @maven: the mirrors and repositories in Maven's settings.xml. That file holds passwords too, so the sandbox gets a
 * new one, made of the elements listed here. */
#include "helpers/planner/registry.h"
#include "helpers/planner/xml.h"

#define CENTRAL STRV("https://repo.maven.apache.org/maven2", "https://repo1.maven.org/maven2")
#define GRADLE_PORTAL STRV("https://plugins.gradle.org/m2", "https://plugins-artifacts.gradle.org")

/* Each element that is copied, as PARENT/NAME. The ids stay, since the local repository records which one served a
 * file. */
#define COPIED                                                                                                         \
    STRV("settings/mirrors", "mirrors/mirror", "mirror/id", "mirror/mirrorOf", "mirror/url", "mirror/blocked",         \
         "settings/profiles", "profiles/profile", "profile/id", "profile/activation", "activation/activeByDefault",    \
         "activation/jdk", "profile/repositories", "repositories/repository", "profile/pluginRepositories",            \
         "pluginRepositories/pluginRepository", "repository/id", "repository/url", "repository/releases",              \
         "repository/snapshots", "pluginRepository/id", "pluginRepository/url", "pluginRepository/releases",           \
         "pluginRepository/snapshots", "releases/enabled", "releases/updatePolicy", "releases/checksumPolicy",         \
         "snapshots/enabled", "snapshots/updatePolicy", "snapshots/checksumPolicy", "settings/activeProfiles",         \
         "activeProfiles/activeProfile", "settings/pluginGroups", "pluginGroups/pluginGroup", "settings/offline",      \
         "settings/servers", "servers/server", "server/id", "server/username", "server/password")

typedef struct {
    Planner *planner;
    const Xml *source; /* the file that is being read */
    Xml *inside;
    bool central_is_mirrored;
} Maven;

static const char *property_find(const Maven *maven, const char *name) {
    const Xml *profiles = xml_child(maven->source, "profiles");
    if (str_equal(name, "user.home"))
        return maven->planner->home;
    if (g_str_has_prefix(name, "env."))
        return planner_getenv(maven->planner, name + strlen("env."));
    for (const Xml *profile = profiles ? profiles->children : NULL; profile; profile = profile->next)
        if (xml_child(xml_child(profile, "properties"), name))
            return xml_text(xml_child(xml_child(profile, "properties"), name));
    return NULL;
}

static gboolean property_expand(const GMatchInfo *match, GString *result, void *maven) {
    g_autofree char *whole = g_match_info_fetch(match, 0);
    g_autofree char *name = g_match_info_fetch(match, 1);
    const char *value = property_find(maven, name);
    g_string_append(result, value ? value : whole);
    return false;
}

static char *text_expand(Maven *maven, const char *text) {
    g_autoptr(GRegex) reference = g_regex_new("\\$\\{([^{}]+)\\}", G_REGEX_RAW, 0, NULL);
    return g_regex_replace_eval(reference, text, -1, 0, 0, property_expand, maven, NULL);
}

static bool mirror_covers_central(const Xml *mirror) {
    const char *of = xml_text(xml_child(mirror, "mirrorOf"));
    g_auto(GStrv) names = g_strsplit(of ? of : "", ",", -1);
    bool covers = false;
    for (char **name = names; *name; name++) {
        if (str_equal(g_strstrip(*name), "!central"))
            return false;
        covers = covers || g_strv_contains(STRV("*", "external:*", "central"), *name);
    }
    return covers;
}

/* Allows the address of a mirror or a repository. Returns it as the sandbox may know it, or NULL. */
static char *address_allow(Maven *maven, const Xml *entry) {
    const char *written = xml_text(xml_child(entry, "url"));
    const char *id = xml_text(xml_child(entry, "id"));
    maven->central_is_mirrored |= mirror_covers_central(entry);
    /* Nothing is fetched from it. */
    if (str_equal(xml_text(xml_child(entry, "blocked")), "true"))
        return g_strdup("http://0.0.0.0/");
    g_autofree char *url = text_expand(maven, written ? written : "");
    char *plain = strstr(url, "${") ? NULL : registry_allow(maven->planner, url);
    if (!plain)
        planner_notice(maven->planner,
                       "@maven leaves out '%s' of your settings.xml: its url is not an http or https address",
                       id ? id : "");
    /* Maven notes the whole address beside each file that it failed to find. */
    maven->planner->has_address_token |= plain && strchr(url, '@') && !strchr(plain, '@');
    return plain;
}

/* The variable can be a secret's. */
static bool password_is_variable(const Xml *server) {
    const char *password = xml_text(xml_child(server, "password"));
    return password && g_regex_match_simple("^\\$\\{env\\.\\w+\\}\\z", password, 0, 0);
}

static bool id_is_taken(const Xml *list, const char *id) {
    for (const Xml *entry = list->children; id && entry; entry = entry->next)
        if (str_equal(xml_text(xml_child(entry, "id")), id))
            return true;
    return false;
}

static bool element_is_copied(const Xml *element, const Xml *parent) {
    g_autofree char *place = g_strconcat(xml_name(parent), "/", xml_name(element), NULL);
    if (!g_strv_contains(COPIED, place) || id_is_taken(parent, xml_text(xml_child(element, "id"))))
        return false;
    if (str_equal(xml_name(element), "password"))
        return element == xml_child(element->parent, "password");
    return !str_equal(xml_name(element), "server") || password_is_variable(element);
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as COPIED nests */
static void children_copy(Maven *maven, const Xml *from, Xml *to) {
    for (const Xml *child = from->children; child; child = child->next) {
        const char *name = xml_name(child);
        if (!element_is_copied(child, to) || str_equal(name, "url"))
            continue;
        bool has_address = g_strv_contains(STRV("mirror", "repository", "pluginRepository"), name);
        g_autofree char *url = has_address ? address_allow(maven, child) : NULL;
        if (has_address && !url)
            continue;
        /* The lists of both files become one. */
        Xml *copy = to == maven->inside ? xml_child(to, name) : NULL;
        if (!copy)
            copy = xml_add(to, name, child->children ? NULL : xml_text(child));
        children_copy(maven, child, copy);
        if (url)
            xml_add(copy, "url", url);
    }
}

/* A file that is missing, or that a sandbox could have written, is skipped. */
static bool settings_copy(Maven *maven, const char *path, GError **error) {
    Planner *planner = maven->planner;
    g_autofree char *real = path ? planner_resolve_settings(planner, path) : NULL;
    if (!real)
        return true;
    g_autoptr(Xml) settings = xml_read(real, error);
    if (!settings)
        return false;
    maven->source = settings;
    children_copy(maven, settings, maven->inside);
    const char *repository = xml_text(xml_child(settings, "localRepository"));
    if (repository && *repository && !planner->maven_repository)
        planner->maven_repository = text_expand(maven, repository);
    maven->source = NULL;
    return true;
}

static void addresses_allow(Planner *planner, const char *const *urls) {
    for (; *urls; urls++)
        g_free(registry_allow(planner, *urls));
}

void registry_add_maven(Planner *planner) {
    g_autofree char *own = g_build_filename(planner->home, ".m2/settings.xml", NULL);
    g_autofree char *program = registry_find_program(planner, "mvn");
    g_autofree char *real = program ? realpath(program, NULL) : NULL;
    g_autofree char *global = real ? g_canonicalize_filename("../../conf/settings.xml", real) : NULL;
    g_autoptr(Xml) inside = xml_add(NULL, "settings", NULL);
    g_autoptr(GError) error = NULL;
    Maven maven = {.planner = planner, .inside = inside};
    if (!settings_copy(&maven, own, &error)) {
        planner_notice(planner, "@maven allows nothing: %s", error->message);
        return;
    }
    if (!settings_copy(&maven, global, &error))
        planner_notice(planner, "@maven goes without Maven's global settings: %s", error->message);
    g_autoptr(GString) text = g_string_new(NULL);
    xml_format(inside, text);
    planner_add_home_file(planner, own, text->str);
    /* Gradle doesn't read Maven's settings. */
    bool gradle_is_public = registry_add_gradle(planner);
    if (maven.central_is_mirrored && !gradle_is_public)
        return;
    addresses_allow(planner, CENTRAL);
    addresses_allow(planner, GRADLE_PORTAL);
}
