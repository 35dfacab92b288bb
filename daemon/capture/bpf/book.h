/* book: the loop's side of the table in which the copier looks up each process's recipe (copier.h).
 * The copier reads the table on other CPUs while we write it, with no lock. A slot changes in one store, and a recipe
 * is whole before a slot points to it. A copy has its recipe's serial, so one from a recipe that has been replaced
 * shows. */
#pragma once

#include "common/vec.h"
#include "daemon/capture/bpf/copier.h"

/* A zeroed one is closed. */
struct book {
	struct recipe_book *shared;
	uint32_t last_serial;
	size_t n_processes;
};

/* The descriptor stays the caller's. */
int book_open(struct book *book, int fd);
void book_done(struct book *book);

/* Gives the recipe a serial, and returns its index. -ENOSPC if the book is full. */
int book_add_recipe(struct book *book, struct recipe *recipe);
void book_remove_recipe(struct book *book, uint32_t index);

/* False if the process's slots are all taken. The pid must not be in the book. */
bool book_add_process(struct book *book, uint32_t pid, uint32_t index);
bool book_has_process(const struct book *book, uint32_t pid);

/* False if it was not there. */
bool book_remove_process(struct book *book, uint32_t pid);

/* It is zeroed apart from the pid, and the caller changes it in place. NULL if the pid's slots are all taken. */
struct stack_order *book_add_order(struct book *book, uint32_t pid);
void book_remove_order(struct book *book, struct stack_order *order);

/* Whether the copier has any work. */
static inline bool book_is_in_use(const struct book *book)
{
	return book->n_processes > 0 || (book->shared && book->shared->n_orders > 0);
}
