#include "common/rules/known-secrets.h"

const KnownSecret known_secrets[] = {
    {"anthropic", STRV("api.anthropic.com"), STRV("ANTHROPIC_API_KEY"), "sk-ant-api03-"},
    {"openai", STRV("api.openai.com"), STRV("OPENAI_API_KEY"), "sk-proj-"},
    {"gemini", STRV("generativelanguage.googleapis.com"), STRV("GEMINI_API_KEY"), "AIza",
     .alias = "GOOGLE_GENERATIVE_AI_API_KEY"},
    {"copilot",
     STRV("api.github.com", "api.githubcopilot.com", "api.individual.githubcopilot.com",
          "api.business.githubcopilot.com", "api.enterprise.githubcopilot.com"),
     STRV("COPILOT_GITHUB_TOKEN"), "github_pat_", .guarded_host = "api.github.com"},
    {"github", STRV("github.com", "api.github.com", "uploads.github.com"), STRV("GH_TOKEN", "GITHUB_TOKEN"), "ghp_",
     STRV("/**/git-upload-pack", "/**/info/lfs/objects/batch", "/**/info/lfs/locks/verify")},
    {"npm", NULL, STRV("NPM_TOKEN", "NODE_AUTH_TOKEN"), "npm_",
     STRV("/**/-/npm/v1/security/advisories/bulk", "/**/-/npm/v1/security/audits/quick",
          "/**/-/npm/v1/security/audits")},
    {"pypi", NULL, STRV("TWINE_PASSWORD", "UV_PUBLISH_TOKEN", "PYPI_TOKEN"), "pypi-", (const char *const[]){NULL}},
    {NULL},
};

/* The first that fits counts. Stored secrets name their row by its prefix, so a row must never change or go. */
static const KeyShape shapes[] = {
    {"sk-ant-api03-", 108}, /* Anthropic */
    {"sk-ant-", 108},       /* Anthropic's other kinds */
    {"sk-proj-", 164},      /* OpenAI */
    {"sk-or-v1-", 73},      /* OpenRouter */
    {"sk-", 51},            /* OpenAI, and services with the same API */
    {"AIza", 39},           /* Google */
    {"gsk_", 56},           /* Groq */
    {"xai-", 84},           /* xAI */
    {"ksk_", 36},           /* Kiro */
    {"hf_", 37},            /* Hugging Face */
    {"ghp_", 40},           /* GitHub: classic */
    {"github_pat_", 93},    /* GitHub: fine-grained */
    {"gho_", 40},           /* GitHub: OAuth */
    {"ghu_", 40},           /* GitHub: an app's user */
    {"ghs_", 40},           /* GitHub: an app's installation */
    {"glpat-", 48},         /* GitLab */
    {"npm_", 40},           /* npm */
    {"pypi-", 179},         /* PyPI */
    {"xoxb-", 56},          /* Slack: a bot */
    {"xoxp-", 56},          /* Slack: a user */
    {"xapp-", 56},          /* Slack: an app */
    {"sk_test_", 107},      /* Stripe */
    {"sk_live_", 107},      /* Stripe */
    {"rk_test_", 107},      /* Stripe: restricted */
    {"rk_live_", 107},      /* Stripe: restricted */
};

const KeyShape *key_shape_find(const char *key) {
    for (size_t i = 0; key && i < G_N_ELEMENTS(shapes); i++)
        if (g_str_has_prefix(key, shapes[i].prefix))
            return &shapes[i];
    return NULL;
}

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

const KnownSecret *known_secret_of_variable(const char *variable) {
    for (const KnownSecret *known = known_secrets; variable && known->name; known++)
        if (g_strv_contains(known->variables, variable))
            return known;
    return NULL;
}

static bool variable_is_set(const char *name) {
    const char *value = getenv(name);
    return value && *value;
}

const char *known_secret_variable_in_environment(const KnownSecret *known) {
    for (const char *const *variable = known->variables; *variable; variable++)
        if (variable_is_set(*variable))
            return *variable;
    return known->alias && variable_is_set(known->alias) ? known->alias : NULL;
}

bool known_companion_header(const char *host, const char *header) {
    return g_ascii_strcasecmp(header, "copilot-session-token") == 0 && g_str_has_suffix(host, ".githubcopilot.com");
}
