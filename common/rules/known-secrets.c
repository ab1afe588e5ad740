#include "common/rules/known-secrets.h"

const KnownSecret known_secrets[] = {
    {"anthropic", STRV("api.anthropic.com"), STRV("ANTHROPIC_API_KEY"), "sk-ant-api03-", 108},
    {"openai", STRV("api.openai.com"), STRV("OPENAI_API_KEY"), "sk-proj-", 164},
    {"gemini", STRV("generativelanguage.googleapis.com"), STRV("GEMINI_API_KEY"), "AIza", 39},
    {"github", STRV("github.com", "api.github.com", "uploads.github.com"), STRV("GH_TOKEN", "GITHUB_TOKEN"), "ghp_", 40,
     STRV("/**/git-upload-pack", "/**/info/lfs/objects/batch", "/**/info/lfs/locks/verify")},
    {"npm", NULL, STRV("NPM_TOKEN", "NODE_AUTH_TOKEN"), "npm_", 40,
     STRV("/**/-/npm/v1/security/advisories/bulk", "/**/-/npm/v1/security/audits/quick",
          "/**/-/npm/v1/security/audits")},
    {"pypi", NULL, STRV("TWINE_PASSWORD", "UV_PUBLISH_TOKEN", "PYPI_TOKEN"), "pypi-", 179, (const char *const[]){NULL}},
    {NULL},
};

typedef struct {
    const char *host;
    const char *const *paths;
} KnownUploads;

static const KnownUploads known_uploads_all[] = {
    {"api.anthropic.com", STRV("/**/files/**", "/**/file_upload/**", "/v1/skills/**")},
    {"claude.ai", STRV("/**/files/**", "/**/*upload*/**")},
    {"platform.claude.com", STRV("/**/files/**", "/**/*upload*/**")},
    {"api.openai.com", STRV("/**/files/**", "/**/uploads/**", "/v1/skills/**")},
    {"chatgpt.com", STRV("/**/files/**", "/**/uploads/**")},
    {"generativelanguage.googleapis.com", STRV("/upload/**", "/resumable/**", "/**/files/**")},
    {NULL},
};

const char *const *known_uploads(const char *host) {
    for (const KnownUploads *known = known_uploads_all; known->host; known++)
        if (str_equal(known->host, host))
            return known->paths;
    return NULL;
}

const KnownSecret *known_secret_find(const char *name) {
    for (const KnownSecret *known = known_secrets; name && known->name; known++)
        if (g_str_has_prefix(name, known->name) && strchr("-", name[strlen(known->name)]))
            return known;
    return NULL;
}
