/* commands: profctl's commands. main.c has the table of them, and each returns the exit status. */
#pragma once

#include "client/connection/client.h"

int command_top(struct client *client, int argc, char **argv);
int command_dump(struct client *client, int argc, char **argv);
int command_timeline(struct client *client, int argc, char **argv);
int command_diff(struct client *client, int argc, char **argv);
int command_why(struct client *client, int argc, char **argv);
int command_export(struct client *client, int argc, char **argv);
int command_record(struct client *client, int argc, char **argv);
int command_serve(struct client *client, int argc, char **argv);
int command_push(struct client *client, int argc, char **argv);
int command_reload(struct client *client, int argc, char **argv);
int command_status(struct client *client, int argc, char **argv);
int command_explain(struct client *client, int argc, char **argv);
