#include "daemon/pipeline/rate-governor.h"

#define WINDOWS_OVER 3
#define WINDOWS_UNDER 5

/* Twice the rate must still fit. */
#define UNDER_SHARE 0.4

#define STEP_MAX 4
#define SLOWDOWN_MAX 20

/* With fewer samples than this, the cost lies elsewhere, and a lower rate would only blind us. */
#define SAMPLES_PER_S_MIN 20

#define DEFAULT_CORES 0.05
#define DEFAULT_S_PER_SAMPLE 100e-6

bool rate_governor_observe(struct rate_governor *governor, double cores, struct budget_window window)
{
	double used = (double)window.cpu_ns / (double)window.span_ns;
	double rate = (double)window.n_samples * NS_PER_S / (double)window.span_ns;
	unsigned before = governor->slowdown;

	governor->n_over = used > cores ? governor->n_over + 1 : 0;
	governor->n_under = used < cores * UNDER_SHARE ? governor->n_under + 1 : 0;
	if (governor->n_under >= WINDOWS_UNDER)
		for (unsigned step = 0; step < STEP_MAX && governor->slowdown > 0 && used < cores * UNDER_SHARE;
		     step++) {
			governor->slowdown--;
			used *= 2;
		}
	if (governor->n_over >= WINDOWS_OVER)
		for (unsigned step = 0;
		     step < STEP_MAX && governor->slowdown < SLOWDOWN_MAX && used > cores && rate >= SAMPLES_PER_S_MIN;
		     step++) {
			governor->slowdown++;
			used /= 2;
			rate /= 2;
		}
	if (governor->slowdown == before)
		return false;
	governor->n_over = governor->n_under = 0;
	return true;
}

double rate_governor_default(uint64_t samples_per_s)
{
	return DEFAULT_CORES + DEFAULT_S_PER_SAMPLE * (double)samples_per_s;
}
