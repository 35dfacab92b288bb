/* made-v8: the memory of a made-up node process. It has one function, which is interpreted, and which calls its own
 * optimized code, into which it is inlined. */
#pragma once

#include "daemon/runtime/v8.h"

#define MADE_V8_BASE 0x1000000

/* Whoever reads it must give the same bytes so much further on too. */
#define MADE_V8_MIRROR 0x1000000

/* Where things are in it. It is one of V8's pages. Each object has 0x80 bytes, and its map at 0x60 of those. */
enum {
	AT_PAGE_HEADER = MADE_V8_BASE,
	AT_SYMBOLS = MADE_V8_BASE + 0x100,
	AT_CLOSURE = MADE_V8_BASE + 0x200,
	AT_FUNCTION = MADE_V8_BASE + 0x280,
	AT_SCOPE = MADE_V8_BASE + 0x300,
	AT_SCRIPT = MADE_V8_BASE + 0x380,
	AT_FUNCTIONS = MADE_V8_BASE + 0x400,
	AT_NAME = MADE_V8_BASE + 0x480,
	AT_SOURCE = MADE_V8_BASE + 0x500,
	AT_BYTECODE = MADE_V8_BASE + 0x580,
	AT_POSITIONS = MADE_V8_BASE + 0x600,
	AT_CODE = MADE_V8_BASE + 0x680,
	AT_DEOPT_DATA = MADE_V8_BASE + 0x700,
	AT_INLININGS = MADE_V8_BASE + 0x780,
	AT_WRAPPER = MADE_V8_BASE + 0x800,
	AT_SCRIPT_LIST = MADE_V8_BASE + 0x880,
	AT_INSTRUCTIONS = MADE_V8_BASE + 0xa00,
	AT_PC = MADE_V8_BASE + 0xa90,
	AT_STACK = MADE_V8_BASE + 0xc00,
	AT_ISOLATE = MADE_V8_BASE + 0x1000,
	AT_HEAP = MADE_V8_BASE + 0x5000,
	AT_END = MADE_V8_BASE + 0x5100,
};

#define MADE_V8_SIZE (AT_END - MADE_V8_BASE)
#define FRAME_SIZE 0x80
#define FIRST_FP (AT_STACK + FRAME_SIZE - 16)

void made_v8_init(const struct v8_layout *layout);
uint8_t *made_v8_at(uint64_t address);
