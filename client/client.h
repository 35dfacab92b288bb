/* client: profctl's commands, and what they share. A command returns the exit status. */
#pragma once

#include "common/options.h"

struct client {
	const char *socket_path;
	int interrupt_fd; /* unless 0: the wait for an answer ends once this is readable */
};

/* Their target is a struct client. Every command takes them too. */
extern const struct opt client_opts[];

int command_top(struct client *client, int argc, char **argv);
int command_dump(struct client *client, int argc, char **argv);
int command_timeline(struct client *client, int argc, char **argv);
int command_diff(struct client *client, int argc, char **argv);
int command_record(struct client *client, int argc, char **argv);
int command_serve(struct client *client, int argc, char **argv);
int command_push(struct client *client, int argc, char **argv);
int command_reload(struct client *client, int argc, char **argv);
int command_status(struct client *client, int argc, char **argv);
int command_explain(struct client *client, int argc, char **argv);
