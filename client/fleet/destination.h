/* destination: the options that say where "profctl push" sends to, and as whom. */
#pragma once

#include "common/options.h"

/* Pyroscope allows 30 to a series, and adds about ten itself. */
#define LABELS_MAX 16

#define SECRET_SIZE_MAX (16 * KIB)

/* The strings are those of argv, or NULL. */
struct destination {
	const char *url, *tenant;
	const char *token_file, *auth_file;
	const char *ca_file, *cert_file, *key_file;
	const char *labels[LABELS_MAX]; /* as KEY=VALUE */
	size_t n_labels;
};

/* Their target is a struct destination. */
extern const struct opt destination_opts[];

int destination_validate(const struct destination *destination, struct complaint *why);

/* APP{KEY=VALUE,...} with the host's name among them, allocated. */
char *destination_series_name(const struct destination *destination, const char *service);

/* The one line of such a file, allocated. The complaint never quotes it. */
int read_secret(const char *path, char **ret, struct complaint *why);
