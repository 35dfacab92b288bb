/* The opener keeps the capabilities and parses next to nothing. Any of its calls can block for as long as another user
 * likes, on a dead mount or a busy address space, so threads.c gives each request a thread to itself. opener.c
 * serves the requests, files.c those that hold a file, and counters.c those for counters. */
#pragma once

#include "daemon/roles/message.h"
#include "daemon/roles/roles.h"

void opener_serve(const struct message *message);

void opener_answer(enum message_type type, const void *body, size_t size, int fd);
void opener_answer_with_bytes(enum message_type type, const void *head, size_t head_size, const struct byte_vec *bytes);

/* Notes that this thread's request needs the file's device. -ETIMEDOUT if others are already stuck there. */
int opener_enter_device(struct inode_id inode);

void opener_open_file(struct cursor body);
void opener_release_file(struct cursor body);
void opener_pass_on_job(struct cursor body);
void opener_read_jit(struct cursor body);
void opener_release_jit(struct cursor body);

/* A thread for the counter port. */
void *opener_serve_counter_port(void *unused);

void opener_open_ring(struct cursor body);
