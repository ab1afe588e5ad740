/* The throwaway sandbox in which buildah runs. It needs an image, since only that has a root account. The image is
 * almost empty, and leads to the host's programs. */
#pragma once

#include "common/protocol/busvalue.h"

typedef struct {
    char *folder; /* for files that the steps of sandbox-build are to read; it has the same path inside */
    GVariant *sandbox;
    Fds lease;
} Builder;

/* Fails if the host lacks a program. */
bool builder_check(GError **error);
/* It sees a copy of workspace, and keeps layers in that folder's volume. rules has further options of Create. @apt
 * stands for the hosts of bases, which are descriptions of images. */
bool builder_start(Builder *builder, const char *workspace, GVariant *rules, GPtrArray *bases, GError **error);
void builder_clear(Builder *builder);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Builder, builder_clear)

/* Runs a step of sandbox-build. Its progress goes to our stderr, and its result to output. */
bool builder_run(const Builder *builder, const char *const *step, int output, GError **error);
/* The same, and returns the result, which is untrusted. */
char *builder_ask(const Builder *builder, const char *const *step, GError **error);
/* Writes a file in its folder, and returns the path. */
char *builder_put(const Builder *builder, const char *name, const char *text, GError **error);
