#pragma once

#include "common/base/util.h"

void codec_tests_add(void);
void corpus_tests_add(void);
void dispatch_tests_add(void);
void files_tests_add(void);
void guest_tests_add(void);
void marshal_tests_add(void);
void model_tests_add(void);
void network_tests_add(void);
void rules_tests_add(void);
void spawn_tests_add(void);
void values_tests_add(void);
void web_tests_add(void);

/* Compares a newly allocated string, which may be NULL, and frees it. */
#define assert_made(call, expected)                                                                                    \
    G_STMT_START {                                                                                                     \
        g_autofree char *made = (call);                                                                                \
        g_assert_cmpstr(made, ==, expected);                                                                           \
    }                                                                                                                  \
    G_STMT_END
