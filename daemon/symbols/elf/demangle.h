/* demangle: a symbol as people should see it: C++ and Rust demangled, without parameter lists, symbol versions or Rust
 * hashes. A name that cannot be demangled stays as it is. */
#pragma once

/* Allocated; NULL without memory. */
char *demangle(const char *symbol);
