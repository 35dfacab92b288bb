/* Runs all of a generated table of functions for a while, and then spins in one place. */

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "workload.h"

extern void (*const bulk_begin[])(), (*const bulk_end[])();

namespace huge
{
using Work = std::map<std::string, std::vector<std::function<void(long)>>>;

FRAME void sweep(long ms)
{
	FOR_CPU_MS(ms)
		std::for_each(bulk_begin, bulk_end, [](auto function) { function(); });
}

FRAME void hot(long ms)
{
	spin(ms);
}
} // namespace huge

int main()
{
	huge::Work work = { { "all", { huge::sweep, huge::hot } } };

	for (const auto &step : work["all"])
		step(500);
	return 0;
}
