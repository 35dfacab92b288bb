/* fetcher: has debug files downloaded from debuginfod servers, one at a time and each by a process of its own.
 * They arrive in a cache, where the opener finds them like any other debug file, so nothing ever waits for them. */
#pragma once

#include "daemon/catalog/catalog.h"
#include "daemon/roles/roles.h"

struct fetcher;

/* Before any helper starts, since they get it through the environment. */
int fetcher_choose_cache(const char *state_directory);

/* It becomes the catalog's fetcher. NULL without memory. */
struct fetcher *fetcher_new(struct event_base *base, struct catalog *catalog);
void fetcher_free(struct fetcher *fetcher);

/* NULL if nothing is to be fetched, as at first. */
int fetcher_set_servers(struct fetcher *fetcher, const char *urls);
