/* Preloaded, it shifts the wall clock by the seconds in the file that CLOCK_SHIFT_FILE names: 8 bytes, which may
 * change. */

#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static const volatile int64_t *shift_s;
static typeof(clock_gettime) *real_clock_gettime;

__attribute__((constructor)) static void map_shift(void)
{
	int fd = open(getenv("CLOCK_SHIFT_FILE") ?: "", O_RDONLY);

	shift_s = mmap(NULL, sizeof(*shift_s), PROT_READ, MAP_SHARED, fd, 0);
	if (shift_s == MAP_FAILED)
		abort();
	close(fd);
}

int shifted_clock_gettime(clockid_t clock, struct timespec *time) __asm__("clock_gettime");

int shifted_clock_gettime(clockid_t clock, struct timespec *time)
{
	int r;

	real_clock_gettime = real_clock_gettime ?: (typeof(clock_gettime) *)dlsym(RTLD_NEXT, "clock_gettime");
	r = real_clock_gettime(clock, time);
	if (shift_s && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
		time->tv_sec += *shift_s;
	return r;
}
