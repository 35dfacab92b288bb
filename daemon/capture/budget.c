#include "daemon/capture/budget.h"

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

bool budget_observe(struct budget *budget, double cores, struct budget_window window)
{
	double used = (double)window.cpu_ns / (double)window.span_ns;
	double rate = (double)window.n_samples * NS_PER_S / (double)window.span_ns;
	unsigned before = budget->slowdown;

	budget->n_over = used > cores ? budget->n_over + 1 : 0;
	budget->n_under = used < cores * UNDER_SHARE ? budget->n_under + 1 : 0;
	if (budget->n_under >= WINDOWS_UNDER)
		for (unsigned step = 0; step < STEP_MAX && budget->slowdown > 0 && used < cores * UNDER_SHARE; step++) {
			budget->slowdown--;
			used *= 2;
		}
	if (budget->n_over >= WINDOWS_OVER)
		for (unsigned step = 0;
		     step < STEP_MAX && budget->slowdown < SLOWDOWN_MAX && used > cores && rate >= SAMPLES_PER_S_MIN;
		     step++) {
			budget->slowdown++;
			used /= 2;
			rate /= 2;
		}
	if (budget->slowdown == before)
		return false;
	budget->n_over = budget->n_under = 0;
	return true;
}

double budget_default(uint64_t samples_per_s)
{
	return DEFAULT_CORES + DEFAULT_S_PER_SAMPLE * (double)samples_per_s;
}
