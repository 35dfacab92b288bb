/* debug-package: the Debian package that has the debug information of an installed file. */
#pragma once

/* Allocated; NULL if dpkg knows no such file, or there is no dpkg. */
char *debug_package_of(const char *path);
