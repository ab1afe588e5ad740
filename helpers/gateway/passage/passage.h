/* A passage is one connection through the gateway: its two sockets, the host that it was allowed for, and how much it
 * has carried. */
#pragma once

#include "helpers/gateway/base/policy.h"

typedef struct Inspection Inspection;

typedef struct {
    int client;
    int server;
    guint32 mark; /* the client's */
    char *host;   /* a name or an address, as it was dialled */
    char *alias;  /* the short name that was completed to host, which the client may ask for too */
    guint16 port;
    bool named;
    bool has_address;
    Address address; /* the one dialled, or for a name, the one reached */
    bool fake;       /* the host's VPN made that address up */
    bool approved;   /* by the owner, for this connection alone */
    bool inbound;    /* to a published port */
    bool forwarded;  /* a proxy has been given the one GET or HEAD of its client */
    bool cut;
    guint64 epoch;          /* in which an inspected host was resolved and dialled; otherwise 0 */
    Inspection *inspection; /* while its requests are being read; that holds the connections to the server */
    guint64 sent;           /* bytes that are still to be reported */
    guint64 received;
    GList link;
} Passage;

/* What the client dialled, before the ruleset redirected it. */
bool client_destination(int client, Address *address, guint16 *port);

/* The passage stays where it is until passage_end(), which closes server and frees host and alias. */
void passage_begin(Passage *passage);
void passage_end(Passage *passage);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Passage, passage_end)

/* By the rules as they are now. */
Verdict passage_verdict(const Passage *passage);
/* For an address that its name resolved to. */
Verdict passage_verdict_for_answer(const Passage *passage, const Address *address);
void passage_report(const Passage *passage, const char *verdict, const char *reason, const char *detail);
void passage_report_denial(const Passage *passage, const char *reason);
bool passage_needs_inspection(const Passage *passage);
/* Whether the rules allow any GET or HEAD without a body. */
bool passage_may_fetch_unseen(const Passage *passage);
/* Reported at most once a second. The bytes also tell a slow reply from idleness. */
void passage_count(Passage *passage, bool from_client, size_t bytes);

/* Resets both of its sockets. */
void passage_cut(Passage *passage);
/* The first link of the list of all open passages. */
GList *passages_list(void);
