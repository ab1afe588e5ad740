/* The order of features, as the Dev Container specification has it. Each round takes the features that wait for no
 * other, and of those only the ones that come first in overrideFeatureInstallOrder. It sorts them by name. */
#include "cli/devcontainer/features.h"

static bool id_names(const char *id, const Feature *feature) {
    g_autofree char *name = id ? feature_name(id) : NULL;
    return str_equal(name, feature->name);
}

/* The place of the feature in a list of IDs; G_MAXSIZE if it has none. */
static size_t list_rank(json_object *ids, const Feature *feature) {
    for (size_t i = 0; json_object_is_type(ids, json_type_array) && i < json_object_array_length(ids); i++)
        if (id_names(json_object_get_string(json_object_array_get_idx(ids, i)), feature))
            return i;
    return G_MAXSIZE;
}

static bool feature_follows(const Feature *feature, const Feature *other) {
    json_object *needed = json_object_object_get(feature->metadata, "dependsOn");
    if (json_object_is_type(needed, json_type_object)) {
        json_object_object_foreach(needed, id, options) {
            (void)options;
            if (id_names(id, other))
                return true;
        }
    }
    return list_rank(json_object_object_get(feature->metadata, "installsAfter"), other) != G_MAXSIZE;
}

/* The features from first on are those that are left. */
static bool feature_is_ready(const Feature *feature, GPtrArray *features, unsigned first) {
    for (unsigned i = first; i < features->len; i++)
        if (features->pdata[i] != feature && feature_follows(feature, features->pdata[i]))
            return false;
    return true;
}

static int feature_compare(const void *a, const void *b) {
    const Feature *first = *(Feature *const *)a;
    const Feature *second = *(Feature *const *)b;
    return str_equal(first->name, second->name) ? strcmp(first->id, second->id) : strcmp(first->name, second->name);
}

static GPtrArray *round_choose(GPtrArray *features, unsigned first, json_object *override) {
    GPtrArray *round = g_ptr_array_new();
    size_t best = G_MAXSIZE;
    for (unsigned i = first; i < features->len; i++) {
        size_t rank = list_rank(override, features->pdata[i]);
        if (rank > best || !feature_is_ready(features->pdata[i], features, first))
            continue;
        if (rank < best)
            g_ptr_array_set_size(round, 0);
        best = rank;
        g_ptr_array_add(round, features->pdata[i]);
    }
    g_ptr_array_sort(round, feature_compare);
    return round;
}

bool features_order(const Container *container, GPtrArray *features, GError **error) {
    json_object *override = json_object_object_get(container->root, "overrideFeatureInstallOrder");
    for (unsigned done = 0; done < features->len;) {
        g_autoptr(GPtrArray) round = round_choose(features, done, override);
        if (round->len == 0)
            return error_set(
                error, ERROR_INVALID,
                "the feature %s waits for features that wait for each other: correct their dependsOn or installsAfter",
                ((const Feature *)features->pdata[done])->id);
        for (unsigned i = 0; i < round->len; i++) {
            unsigned index = 0;
            g_ptr_array_find(features, round->pdata[i], &index);
            g_ptr_array_insert(features, (int)done++, g_ptr_array_steal_index(features, index));
        }
    }
    return true;
}
