/* Usage: after-plugin LIBRARY. Unloads a library with one page of text, and runs generated code in that very page. */

#include <dlfcn.h>
#include <stdint.h>
#include <sys/mman.h>

#include "workload.h"

#define PAGE 4096

int main(int argc, char **argv)
{
	/* It counts its argument down. */
	static const unsigned char loop[] = { 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3 };
	void *library = dlopen(argv[1], RTLD_NOW);
	char *function = dlsym(library, "enter"), *page = function - (uintptr_t)function % PAGE;

	dlclose(library);
	if (mmap(page, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1,
		 0) != page)
		err(EXIT_FAILURE, "mmap");
	memcpy(function, loop, sizeof(loop));
	FOR_CPU_MS(200)
		((void (*)(long))function)(1000000);
	return EXIT_SUCCESS;
}
