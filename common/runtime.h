/* runtime: the language runtimes that profd tells apart. A file is one by what it exports, whatever it is called.
 * A set of them is a number with these bits, which docs/socket.md lists. */
#pragma once

enum runtime {
	RUNTIME_V8 = 1 << 0,
	RUNTIME_HOTSPOT = 1 << 1,
	RUNTIME_DOTNET = 1 << 2,
	RUNTIME_CPYTHON = 1 << 3,
};
