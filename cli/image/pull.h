/* Fetches an image with skopeo, which has the user's logins and settings. */
#pragma once

#include "common/base/util.h"

/* [HOST[:PORT]/]PATH[:TAG][@DIGEST], which leaves out options, and transports that read the host's files. */
bool text_is_reference(const char *text);
/* Its HOST[:PORT], or docker.io. */
char *reference_registry(const char *reference);
/* All but its tag and digest. */
char *reference_repository(const char *reference);
/* Into the scratch folder. Returns the path of a folder to import. */
char *pull_fetch(const char *reference, GError **error);
/* The same for something that is no image. The folder has manifest.json, and each blob under its digest. */
char *pull_fetch_artifact(const char *reference, GError **error);
