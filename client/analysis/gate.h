/* gate: whether a comparison fails a limit on growth, as a build's check would have it. */
#pragma once

#include "client/analysis/comparison.h"

struct gate_verdict {
	bool has_failed;
	const struct change *row; /* that has failed it, or NULL for the whole */
	double percent;           /* of the whole before; infinite if that was nothing */
};

/* It fails if the whole has grown by more than the limit. A program that is always busy has the same whole whatever it
 * does, so it also fails if one row has grown by that much of the whole, beyond noise, unless the whole has shrunk or
 * the row may only have been renamed. */
struct gate_verdict gate_judge(const struct comparison *comparison, double limit_percent);
