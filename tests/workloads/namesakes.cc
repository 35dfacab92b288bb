/* Functions that have one name. Built with -DSECOND, it is another file of the program. */

#include "workload.h"

#define MS 60
#define INLINED __attribute__((always_inline))

FRAME static void helper()
{
	spin(MS);
}

#ifdef SECOND

void second_file()
{
	helper();
	NO_TAIL_CALL();
}

#else

void second_file();

FRAME void parse(int, long)
{
	spin(MS);
}

FRAME void parse(double, long)
{
	parse(1, 1);
	spin(MS);
}

FRAME void unique(int)
{
	spin(MS);
}

struct Shape {
	FRAME void area()
	{
		spin(MS);
	}

	FRAME void area() const
	{
		spin(MS);
	}
};

INLINED inline void scale(int)
{
	spin(MS);
}

INLINED inline void scale(float)
{
	spin(MS);
}

FRAME static void with_lambdas()
{
	auto first = []() INLINED { spin(MS); };
	auto second = []() INLINED { spin(MS); };

	first();
	second();
}

int main()
{
	const Shape fixed;

	parse(1.0, 1);
	unique(1);
	Shape().area();
	fixed.area();
	helper();
	second_file();
	scale(1);
	scale(1.0F);
	with_lambdas();
}

#endif
