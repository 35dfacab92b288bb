#include "daemon/capture/bpf/book.h"

#include <sys/mman.h>

#include "common/hash.h"

int book_open(struct book *book, int fd)
{
	void *shared = mmap(NULL, sizeof(*book->shared), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (shared == MAP_FAILED)
		return negative_errno();
	*book = (struct book){ .shared = shared };
	return 0;
}

void book_done(struct book *book)
{
	if (book->shared)
		munmap(book->shared, sizeof(*book->shared));
	*book = (struct book){};
}

/* A recipe that is not in use has the serial 0. */
int book_add_recipe(struct book *book, struct recipe *recipe)
{
	for (uint32_t index = 0; index < BOOK_RECIPES; index++) {
		if (book->shared->recipes[index].serial != 0)
			continue;
		book->last_serial = book->last_serial % UINT32_MAX + 1;
		recipe->serial = book->last_serial;
		book->shared->recipes[index] = *recipe;
		return (int)index;
	}
	return -ENOSPC;
}

void book_remove_recipe(struct book *book, uint32_t index)
{
	book->shared->recipes[index].serial = 0;
}

/* The first of the pid's slots that has `wanted` in its low half, or NULL. */
static __u64 *find_slot(const struct book *book, uint32_t pid, uint32_t wanted)
{
	for (uint32_t i = 0; i < BOOK_PROBES; i++) {
		__u64 *slot = &book->shared->slots[book_slot(pid, i)];

		if ((uint32_t)*slot == wanted)
			return slot;
	}
	return NULL;
}

bool book_add_process(struct book *book, uint32_t pid, uint32_t index)
{
	__u64 *slot = find_slot(book, pid, 0);

	if (!slot)
		return false;
	__atomic_store_n(slot, pair_key(index, pid), __ATOMIC_RELEASE);
	book->n_processes++;
	return true;
}

bool book_has_process(const struct book *book, uint32_t pid)
{
	return find_slot(book, pid, pid) != NULL;
}

bool book_remove_process(struct book *book, uint32_t pid)
{
	__u64 *slot = find_slot(book, pid, pid);

	if (!slot)
		return false;
	__atomic_store_n(slot, 0, __ATOMIC_RELEASE);
	book->n_processes--;
	return true;
}

struct stack_order *book_add_order(struct book *book, uint32_t pid)
{
	for (uint32_t i = 0; i < BOOK_PROBES; i++) {
		struct stack_order *order = &book->shared->orders[book_slot(pid, i) % BOOK_ORDERS];

		if (order->pid != 0)
			continue;
		*order = (struct stack_order){ .pid = pid };
		book->shared->n_orders++;
		return order;
	}
	return NULL;
}

void book_remove_order(struct book *book, struct stack_order *order)
{
	order->pid = 0;
	book->shared->n_orders--;
}
