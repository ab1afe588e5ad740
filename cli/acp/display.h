/* What the editor shows of the agent's words. They must neither make it fetch an address, nor pass for ours. */
#pragma once

#include "cli/rpc.h"

/* What begins the title of each question, by who asks it. */
#define MARK_OURS "sandboxd: "
#define MARK_AGENT "Agent: "

typedef struct {
    GHashTable *open_ends; /* the streams of text whose last character so far is '!' */
    bool has_lost_track;   /* of those, so any may be one */
    GHashTable *titles;    /* of recent tool calls, by their IDs */
} Display;

void display_init(Display *display);
void display_clear(Display *display);
/* A string in which Markdown finds no image, which an editor would fetch from outside the sandbox. */
json_object *display_text(const char *text, size_t size, bool may_be_joined);
/* Takes the params of session/update. It keeps an image from forming across two chunks, and notes titles. */
/* Returns the params of an update that has to go first, to keep a link from following a "!"; usually NULL. */
json_object *display_follow(Display *display, json_object *params);
/* Puts the agent's mark before the title of a tool call, which gets its earlier title if it has none. */
void display_mark_tool_call(const Display *display, json_object *call);
/* The same for any member that is a string. */
void display_mark(json_object *object, const char *key);
