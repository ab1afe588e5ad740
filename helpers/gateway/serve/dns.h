/* Answers lookups from the policy alone: no query ever leaves the machine. */
#pragma once

/* Each takes over one of the sockets that the sandbox sends its lookups to. */
void dns_start_udp(int fd);
void dns_start_tcp(int fd);
