/* demangle: a symbol as people should see it: C++ and Rust demangled, without parameter lists, symbol versions or Rust
 * hashes. A name that cannot be demangled stays as it is. */
#pragma once

/* Allocated; NULL without memory. */
char *demangle(const char *symbol);

/* The same for C++, with the parameters and without what marks a compiler's copy of the function. */
char *demangle_with_parameters(const char *symbol);
