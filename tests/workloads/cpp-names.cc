/* Spins in functions whose names are hard to demangle, or to fold. */

#include <functional>
#include <utility>

#include "workload.h"

#define MS 60

namespace
{
FRAME void hidden(long ms)
{
	spin(ms);
}
} // namespace

namespace space
{
FRAME __attribute__((cold)) void unlikely()
{
}

/* The spinning moves to a clone. */
FRAME void split(long ms)
{
	if (ms > 0) {
		unlikely();
		spin(ms);
	}
}

FRAME void with_lambda(long ms)
{
	[](long time) FRAME { spin(time); }(ms);
	NO_TAIL_CALL();
}

struct Target {
	FRAME void operator()(long ms, const char (&)[4]) const
	{
		spin(ms);
	}
};

template <typename T> FRAME void lengthy(T)
{
	spin(MS);
}
} // namespace space

int main()
{
	hidden(MS);
	space::split(MS);
	space::with_lambda(MS);
	std::function<void(long, const char(&)[4])>{ space::Target() }(MS, "abc");
	space::lengthy(std::make_integer_sequence<int, 1000>());
	return 0;
}
