/* screen: the terminal that stdout is, if it is one. */
#pragma once

#include "common/macro.h"

struct screen_size {
	size_t columns, rows;
};

/* Whether it can be redrawn. */
bool screen_is_available(void);

struct screen_size screen_size(void);

/* 0 if there is none. */
size_t screen_width(void);
