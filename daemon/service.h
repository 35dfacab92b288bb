/* service: what profd says to systemd. Without systemd all of it does nothing. */
#pragma once

#include <event2/event.h>

/* Sends the log to the journal, with priorities, if that is where stderr leads. */
void service_choose_log(void);

/* Messages to systemd go through a thread, since its socket can be full. Flush them before the process exits. */
int service_start(void);
void service_flush(void);

/* WatchdogSec=, or 0 if there is no watchdog. */
uint64_t service_watchdog_ns(void);

/* A timer that keeps the watchdog quiet for as long as the loop turns; NULL if there is no watchdog. */
struct event *service_feed_watchdog(struct event_base *base);

void service_notify_ready(const char *status);
void service_notify_status(const char *status);
void service_notify_stopping(void);

/* The listening socket that systemd has passed on, or -1. */
int service_take_socket(void);
