/* http: what every route does with a request. */
#pragma once

#include <event2/http.h>
#include <jansson.h>
#include <sys/socket.h>

#include "common/options.h"

#define HTTP_FORBIDDEN 403
#define REQUEST_SIZE_MAX (64 * KIB)

int http_socket(struct evhttp_request *request);

/* Who has connected. The ids are -1 if the kernel does not say. */
struct ucred socket_peer(int fd);

/* Applies the query's parameters as if they were options. Answers the request and returns false if one is wrong. */
bool http_read_parameters(struct evhttp_request *request, const struct opt_group *groups);

/* Sends what is in the request's output buffer. */
void http_send(struct evhttp_request *request, int code, const char *content_type);

/* For a reply that comes in chunks, after each. evhttp reads while it writes, and would take a client that has shut
 * down its sending side for one that has gone. One that really has makes the write fail. */
void http_ignore_input(struct evhttp_connection *connection);

/* Takes the reference. NULL, from a failed allocation, is an internal error. */
void http_send_json(struct evhttp_request *request, int code, json_t *body);

/* The body is {"error": "..."}: the cause and the remedy, fit to show. */
void http_send_error(struct evhttp_request *request, int code, const char *format, ...) _printf_(3, 4);

/* A string that is valid whatever bytes `text` holds; JSON's null for NULL. */
json_t *json_text(const char *text);
