/* What the readers of each package manager's settings share. */
#pragma once

#include "helpers/planner/planner.h"

/* Allows the host of a registry's URL, and returns the URL without credentials. NULL if it is no web address. */
char *registry_allow(Planner *planner, const char *url);
/* Shares a file of trusted certificates, unless it holds a key as well. Returns its path inside, or NULL. */
char *registry_share_certificates(Planner *planner, const char *path);
/* Adds the settings in an INI-like or simple TOML file to values, as "section.key". A file that is missing, or that a
 * sandbox could have written, is skipped. */
void registry_read_settings(Planner *planner, const char *path, GHashTable *values);
GHashTable *registry_settings_new(void);
/* Sets a variable inside, unless the template does. */
void registry_setenv(Planner *planner, const char *name, const char *value);

/* The first program of that name on the caller's PATH, without the folders that a sandbox can or could write to. */
char *registry_find_program(const Planner *planner, const char *name);

void registry_add_pypi(Planner *planner);
void registry_add_npm(Planner *planner);
void registry_add_crates(Planner *planner);
void registry_add_go(Planner *planner);
void registry_add_maven(Planner *planner);
void registry_add_apt(Planner *planner);
void registry_add_dockerhub(Planner *planner);
void registry_add_ghcr(Planner *planner);
/* Gradle's part of @maven. Returns whether the user has Gradle, and leaves it to the public repositories. */
bool registry_add_gradle(Planner *planner);
