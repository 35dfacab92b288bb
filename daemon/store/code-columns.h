/* code-columns: the columns of the code dictionary, which code-writer.c and code-reader.c agree on. */
#pragma once

#include "daemon/store/code-dictionary.h"

enum {
	COLUMN_CALLER = COLUMN_STRINGS + 1,
	COLUMN_FUNCTION,
	COLUMN_RANK,
	COLUMN_DISTANCE,
	COLUMN_PLACE,
	COLUMN_IMAGE,
	COLUMN_START,
	COLUMN_NAME,
	COLUMN_FILE,
	COLUMN_LINE,
	COLUMN_OTHER,
};

/* The values of COLUMN_CALLER, with which every entry begins. */
enum {
	CALLER_IS_PREVIOUS, /* a node whose caller is the node before it */
	RESTATEMENT,        /* no node, but new names for a site */
	FIRST_CALLER,       /* a node whose caller's id is added to this */
};

/* In COLUMN_FUNCTION: the function that the caller's site called last time. */
#define SAME_CALLEE REFERENCE_NONE

/* An image's kind and its runtimes are one number: the kind, plus this times the set. */
#define IMAGE_KINDS_ROOM 8

/* In COLUMN_RANK: the site's definition follows. */
#define NEW_SITE 0
