#include "tests/bench/simulation/crowd.h"

#define DEPTH_MIN 12
#define DEPTH_SPREAD 16
#define KERNEL_EVERY 4

/* As in real programs, a function has few callees. */
#define CALLEES 3

#define TIMES_4(each, name) each(name##0) each(name##1) each(name##2) each(name##3)
#define TIMES_16(each, name) TIMES_4(each, name##0) TIMES_4(each, name##1) TIMES_4(each, name##2) TIMES_4(each, name##3)
#define TIMES_64(each, name)                                                                                           \
	TIMES_16(each, name##0) TIMES_16(each, name##1) TIMES_16(each, name##2) TIMES_16(each, name##3)
#define EACH_ROOM(each) TIMES_64(each, room0) TIMES_64(each, room1) TIMES_64(each, room2) TIMES_64(each, room3)

typedef void room(unsigned number, int depth);

#define DECLARE(name) static room name;
#define LIST(name) name,
#define DEFINE(name)                                                                                                   \
	__attribute__((noinline)) static void name(unsigned number, int depth)                                         \
	{                                                                                                              \
		volatile char frame[8 + __COUNTER__];                                                                  \
                                                                                                                       \
		frame[0] = 0;                                                                                          \
		go_on(number, depth);                                                                                  \
		frame[1] = frame[0];                                                                                   \
	}

EACH_ROOM(DECLARE)

static room *const rooms[] = { EACH_ROOM(LIST) };

static inline __attribute__((always_inline)) void go_on(unsigned number, int depth)
{
	unsigned next = (number * 37 + (unsigned)random() % CALLEES * 101 + 1) % ARRAY_SIZE(rooms);

	if (depth > 0)
		rooms[next](next, depth - 1);
	else if (random() % KERNEL_EVERY == 0)
		for (int i = 0; i < 30; i++)
			(void)access("/proc/self/status", R_OK);
	else
		for (int i = 0; i < 100000; i++)
			__asm__ volatile("");
}

EACH_ROOM(DEFINE)

void maze_run(void)
{
	rooms[0](0, DEPTH_MIN + (int)(random() % DEPTH_SPREAD));
}
