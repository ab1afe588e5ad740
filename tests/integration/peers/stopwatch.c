/* Both ends of bench_relay.py. They do so little that what is timed is the way between them.
 *
 *   stopwatch serve PORT
 *   stopwatch PORT          reads lines of "HOST LOOKS-UP HTTP BYTES PAUSE-MS COUNT", and prints COUNT times in ms
 *
 * The gateway parses plain HTTP. Without HTTP it relays the bytes unread, as it does TLS.
 */
#include <err.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define HEAD "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"

static char buffer[256 * 1024];

static void request_answer(int client) {
    char request[256] = {0};
    if (recv(client, request, sizeof request - 1, 0) <= 0)
        return;
    if (strstr(request, "HTTP"))
        send(client, HEAD, strlen(HEAD), MSG_NOSIGNAL | MSG_MORE);
    long left = strtol(request + strlen("GET /"), NULL, 10);
    for (ssize_t n = 0; left > 0 && n >= 0; left -= n)
        n = send(client, buffer, left < (long)sizeof buffer ? (size_t)left : sizeof buffer, MSG_NOSIGNAL);
}

static void serve(const char *port) {
    struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(strtol(port, NULL, 10))};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, (struct sockaddr *)&any, sizeof any) < 0 || listen(listener, 64) < 0)
        err(1, "cannot listen");
    /* Untouched pages would all be the one page of zeros, which is faster to read than any real data. */
    memset(buffer, 'x', sizeof buffer);
    for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client))
        request_answer(client);
    err(1, "cannot accept");
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static struct sockaddr_in host_find(const char *host, const char *port) {
    struct addrinfo *answers;
    int failure = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &answers);
    if (failure || answers->ai_family != AF_INET)
        errx(1, "%s has no IPv4 address: %s", host, gai_strerror(failure));
    struct sockaddr_in address = *(struct sockaddr_in *)answers->ai_addr;
    freeaddrinfo(answers);
    return address;
}

/* Returns when the last byte came. */
static double fetch(struct sockaddr_in address, const char *host, long http, long bytes) {
    char request[512];
    int size = snprintf(request, sizeof request, http ? "GET /%ld HTTP/1.0\r\nHost: %s\r\n\r\n" : "GET /%ld %s\n",
                        bytes, host);
    bytes += http ? (long)strlen(HEAD) : 0;
    int server = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(server, (struct sockaddr *)&address, sizeof address) < 0 || send(server, request, size, 0) != size)
        err(1, "cannot ask %s", host);
    for (ssize_t n; bytes > 0; bytes -= n)
        if ((n = recv(server, buffer, sizeof buffer, 0)) <= 0)
            errx(1, "%ld bytes did not come", bytes);
    double came = now();
    if (recv(server, buffer, 1, 0) != 0)
        errx(1, "the answer did not end cleanly");
    close(server);
    return came;
}

int main(int argc, char **argv) {
    if (argc == 3)
        serve(argv[2]);
    for (char line[512]; fgets(line, sizeof line, stdin);) {
        char *rest = line;
        const char *host = strsep(&rest, " ");
        if (!rest)
            errx(1, "no numbers follow %s", host);
        long looks_up = strtol(rest, &rest, 10);
        long http = strtol(rest, &rest, 10);
        long bytes = strtol(rest, &rest, 10);
        long pause = strtol(rest, &rest, 10);
        long count = strtol(rest, &rest, 10);
        struct sockaddr_in known = host_find(host, argv[1]);
        while (count-- > 0) {
            if (pause > 0)
                usleep(pause * 1000);
            double began = now();
            printf("%.4f ", fetch(looks_up ? host_find(host, argv[1]) : known, host, http, bytes) - began);
        }
        printf("\n");
        if (fflush(stdout) != 0)
            err(1, "cannot print");
    }
    return 0;
}
