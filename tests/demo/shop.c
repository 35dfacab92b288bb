/* The load that "./dev run" shows: a shop that serves orders at a steady pace. After a while a promotion begins, and
 * with it a search whose cost nobody has thought about. */

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define FUNCTION __attribute__((noinline))

#define ORDERS_A_SECOND 200
#define N_ITEMS 40

static volatile unsigned sink;
static unsigned steps_a_ms;
static unsigned n_coupons;

static double now_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* As a macro, so that the time is its user's own, on its user's line. */
#define WORK(us)                                                                                                       \
	for (unsigned step = 0; step < (us)*steps_a_ms / 1000; step++)                                                 \
	sink = sink * 31 + step

static FUNCTION void parse_order(void)
{
	WORK(200);
}

static FUNCTION void find_coupon(void)
{
	for (unsigned coupon = 0; coupon < n_coupons; coupon++)
		WORK(1);
}

static FUNCTION void price_cart(void)
{
	for (unsigned item = 0; item < N_ITEMS; item++) {
		WORK(5);
		find_coupon();
	}
}

static FUNCTION void render_receipt(void)
{
	WORK(300);
}

static FUNCTION void serve_order(void)
{
	parse_order();
	price_cart();
	render_receipt();
	sink++;
}

static void measure_speed(void)
{
	const unsigned n_steps = 10000000;
	clock_t begin = clock();

	for (unsigned step = 0; step < n_steps; step++)
		sink = sink * 31 + step;
	steps_a_ms = (unsigned)(n_steps / ((double)(clock() - begin + 1) * 1000 / CLOCKS_PER_SEC));
}

int main(int argc, char **argv)
{
	double begin_s = now_s(), promotion_s;

	if (argc != 2) {
		fputs("Usage: shop SECONDS-UNTIL-THE-PROMOTION\n", stderr);
		return 2;
	}
	promotion_s = strtod(argv[1], NULL);
	measure_speed();
	for (double due_s = now_s();; due_s += 1.0 / ORDERS_A_SECOND) {
		double wait_s = due_s - now_s();

		if (wait_s > 0)
			nanosleep(&(struct timespec){ .tv_nsec = (long)(wait_s * 1e9) }, NULL);
		n_coupons = now_s() - begin_s < promotion_s ? 1 : 60;
		serve_order();
	}
}
