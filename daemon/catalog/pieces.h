/* pieces: which named piece of code had an address at a given time.
 * To stay within a bound, neighbouring pieces can be forgotten: one nameless piece then stands for them and the gaps
 * between them. It keeps what tells when the place last changed, so that a name can be put back from the JIT's file,
 * and new code there is not taken for code in a fresh place. A zeroed set is empty. */
#pragma once

#include "daemon/catalog/jit-unwind.h"
#include "daemon/code/address-range.h"

struct code_load {
	struct address_range range;
	const char *name; /* NULL if the code has only gone */
	/* Equal if the time is known. Otherwise code in a fresh place counts as there all along. */
	uint64_t earliest_ns, latest_ns;
	const struct jit_rows *rows; /* or NULL */
};

/* Lower numbers are left to the caller. */
#define FIRST_GENERATION 2

struct piece {
	struct address_range range;
	uint64_t since_ns, until_ns; /* when it was certainly there */
	uint64_t earliest_ns;        /* of its announcement */
	uint32_t generation;         /* counts announcements; of a forgotten piece, the latest that it stands for */
	bool is_forgotten;
	bool was_sampled; /* set by the caller, to have it forgotten last */
	uint8_t n_rows;   /* for unwinding, which follow the name */
	char name[];
};

DEFINE_VEC(piece_pointer_vec, struct piece *);

struct pieces {
	void *tree;                    /* of the present ones, which never overlap */
	struct piece_pointer_vec gone; /* in order */
	struct address_range hull;
	size_t n_bytes; /* of the present ones */
	uint32_t last_generation;
	bool has_forgotten;
	uint64_t hand; /* the address from which forgetting goes on */
};

void pieces_done(struct pieces *pieces);

/* Replaces what it overlaps. False if it was no news. */
bool pieces_add(struct pieces *pieces, const struct code_load *announcement);

/* These give NULL if there is none. A piece is valid until the next change. */
struct piece *pieces_overlapping(const struct pieces *pieces, struct address_range range);
struct piece *pieces_present_at(const struct pieces *pieces, uint64_t address);
struct piece *pieces_at(const struct pieces *pieces, uint64_t address, uint64_t time_ns);

/* What the piece's announcement said of that address in it. */
struct derived_rule piece_rule_at(const struct piece *piece, uint64_t address);

/* Whether a piece has the address, or had it lately. */
bool pieces_cover(const struct pieces *pieces, uint64_t address);

/* Drops those that went before `horizon_ns`. */
void pieces_expire(struct pieces *pieces, uint64_t horizon_ns);

/* Forgets pieces until the rest take no more than that, or are one. */
void pieces_shrink(struct pieces *pieces, size_t max_bytes);

/* Gives the part of a forgotten piece that `known` overlaps the name of that. */
void pieces_restore(struct pieces *pieces, struct piece *forgotten, const struct piece *known);
