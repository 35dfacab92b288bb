/* Usage: softirq SECONDS. Broadcasts on the loopback device, at random moments, to many sockets that are never read.
 * Handing a packet to all of them is the work of one softirq, which RPS can put on another CPU. */

#include <arpa/inet.h>
#include <sys/socket.h>

#include "workload.h"

#define N_SOCKETS 500
#define PAUSE_MAX_US 10000

static int udp_socket_with(int option)
{
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, option, &(int){ 1 }, sizeof(int)) < 0)
		err(EXIT_FAILURE, "socket");
	return fd;
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { AF_INET, htons(7000), { inet_addr("127.255.255.255") }, {} };
	int sender = udp_socket_with(SO_BROADCAST);

	if (argc != 2)
		errx(EXIT_FAILURE, "Usage: softirq SECONDS");
	for (int i = 0; i < N_SOCKETS; i++) {
		int fd = udp_socket_with(SO_REUSEADDR);

		if (setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ 0 }, sizeof(int)) < 0 ||
		    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
			err(EXIT_FAILURE, "bind");
	}
	for (time_t end = time(NULL) + atol(argv[1]); time(NULL) < end;) {
		if (sendto(sender, "", 1, 0, (struct sockaddr *)&address, sizeof(address)) < 0)
			err(EXIT_FAILURE, "sendto");
		usleep((useconds_t)(random() % PAUSE_MAX_US));
	}
	return EXIT_SUCCESS;
}
