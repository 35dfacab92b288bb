#include "daemon/runtime/runtime.h"

extern const struct runtime runtime_cpython, runtime_dotnet, runtime_hotspot, runtime_luajit, runtime_php, runtime_ruby,
	runtime_v8;

/* HotSpot is first because nothing tells whose a piece of generated code is: if Java's may lack frame pointers, they
 * cannot be trusted anywhere in the process. */
const struct runtime *const runtime_table[] = {
	&runtime_hotspot, &runtime_v8,   &runtime_dotnet, &runtime_cpython,
	&runtime_php,     &runtime_ruby, &runtime_luajit, NULL,
};
