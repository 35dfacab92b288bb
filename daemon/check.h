/* check: `profd --check`. It tries what a start would, but leaves no file behind and no running daemon disturbed. */
#pragma once

#include "daemon/config/config.h"

/* Takes the configuration, and returns the exit status. */
int check_run(struct config *config);
