#include "workload.h"

namespace space
{
template <typename T> struct Widget {
	FRAME static void draw(T ms)
	{
		spin(ms);
	}
};
} // namespace space

int main()
{
	space::Widget<long>::draw(300);
	return 0;
}
