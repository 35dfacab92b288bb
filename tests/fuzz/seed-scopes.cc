// Inlined functions of each kind that DWARF names in its own way.

static volatile int work;

namespace shop
{
struct Basket {
	int total(int n) const
	{
		return n * work;
	}
};

namespace
{
inline int discounted(int n)
{
	auto halve = [](int price) { return price / work; };

	for (int left = work; left > 0; left--)
		n += halve(Basket().total(left));
	return n;
}
} // namespace

int check_out(int n)
{
	return discounted(n) + work;
}
} // namespace shop
