/* token: the file with the secret that clients of "profctl serve" present. Its functions log their failures, and never
 * the token. Their results are allocated. */
#pragma once

/* `given` if it is not NULL. Otherwise a file in the service's state directory, or in the user's. */
int token_choose_path(const char *given, char **ret);

/* A file that does not exist is made first, with a random token, for its owner alone. */
int token_load(const char *path, char **ret);
