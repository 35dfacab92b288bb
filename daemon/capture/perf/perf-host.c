#include "daemon/capture/perf/perf-host.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

static int real_map(void *userdata, int fd, size_t size, void **ret)
{
	/* Without PROT_WRITE the kernel would overwrite what we have not read. */
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (pages == MAP_FAILED)
		return negative_errno();
	*ret = pages;
	return 0;
}

static void real_unmap(void *userdata, void *pages, size_t size)
{
	munmap(pages, size);
}

static int real_control(void *userdata, int fd, unsigned long request, uintptr_t argument)
{
	return ioctl(fd, request, argument) < 0 ? negative_errno() : 0;
}

static ssize_t real_read(void *userdata, int fd, void *buffer, size_t size)
{
	ssize_t n_read = read(fd, buffer, size);

	return n_read < 0 ? negative_errno() : n_read;
}

static void real_close(int fd)
{
	close(fd);
}

const struct perf_host perf_host_real = {
	.map = real_map,
	.unmap = real_unmap,
	.control = real_control,
	.read = real_read,
	.close = real_close,
	.close_later = real_close,
};
