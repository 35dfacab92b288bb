/* A fiber of Boost's, or one that is entered with no return address, or a loop that throws through two frames. */

#include <boost/context/fiber.hpp>
#include <stdexcept>

#include "workload.h"

FRAME static void in_fiber()
{
	spin(200);
	NO_TAIL_CALL();
}

FRAME static void bare_entry()
{
	in_fiber();
	_exit(EXIT_SUCCESS);
}

static void enter_bare_fiber()
{
	alignas(16) static char stack[128 * 1024];

	__asm__ volatile("mov %0, %%rsp; push $0; jmp *%1" : : "r"(stack + sizeof(stack)), "r"(bare_entry));
}

struct Guard {
	FRAME ~Guard()
	{
		NO_TAIL_CALL();
	}
};

FRAME static void thrower()
{
	Guard guard;

	throw std::runtime_error("thrown");
}

FRAME static void passer()
{
	Guard guard;

	thrower();
}

FRAME static void catcher()
{
	try {
		passer();
	} catch (const std::exception &) {
		NO_TAIL_CALL();
	}
}

int main(int argc, char **argv)
{
	if (strcmp(argv[1], "bare") == 0)
		enter_bare_fiber();
	if (strcmp(argv[1], "boost") == 0) {
		boost::context::fiber([](boost::context::fiber &&back) {
			in_fiber();
			return std::move(back);
		}).resume();
		return EXIT_SUCCESS;
	}
	FOR_CPU_MS(1500)
		for (int i = 0; i < 100; i++)
			catcher();
}
