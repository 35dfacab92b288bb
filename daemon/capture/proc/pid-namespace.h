/* pid-namespace: records number processes as profd's pid namespace does, so /proc must too. */
#pragma once

/* Logs a failure, and says so if profd sees only a part of the machine's processes. */
int pid_namespace_check(void);
