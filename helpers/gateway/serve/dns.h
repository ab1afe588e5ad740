/* The sandbox's name server, over UDP and TCP. dns-answer.h decides what it says. */
#pragma once

/* Each takes over one of the sockets that the sandbox sends its lookups to. */
void dns_start_udp(int fd);
void dns_start_tcp(int fd);
