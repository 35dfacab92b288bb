/* hotspot-code: what the instructions at an address say about the frame of HotSpot's code on x86-64.
 * An nmethod's frame has a fixed size, but not in its prologue and epilogue, nor while it has something pushed. */
#pragma once

#include "daemon/runtime/hotspot-jvm.h"

struct frame_shape hotspot_whole_frame(const struct hotspot_blob *blob, uint32_t pushed);

/* For an nmethod. `ret_is_in_body` is false in a prologue or an epilogue. */
struct frame_shape hotspot_nmethod_shape(const struct hotspot_jvm *jvm, const struct hotspot_blob *blob, uint64_t pc,
					 bool *ret_is_in_body);

/* For a stub. False unless a prologue or a return lies straight ahead, and then `ret_is_by_fp` or the shape tell. */
bool hotspot_stub_shape(const struct hotspot_jvm *jvm, uint64_t pc, bool *ret_is_by_fp, struct frame_shape *ret);

bool hotspot_follows_call(const struct hotspot_jvm *jvm, uint64_t pc);
