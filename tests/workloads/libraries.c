/* Real libraries that spend their time in assembly or in generated code. Each scenario runs for as many ms as it is
 * told, for each line that it reads. */

#define PCRE2_CODE_UNIT_WIDTH 8

#include <cblas.h>
#include <pcre2.h>

#include "workload.h"

#define ORDER 300

static long next_round_ms(void)
{
	char line[32];

	dprintf(STDOUT_FILENO, "0\n");
	return fgets(line, sizeof(line), stdin) ? strtol(line, NULL, 10) : 0;
}

SCENARIO(multiply)
{
	static double a[ORDER * ORDER], product[ORDER * ORDER];

	for (long ms = next_round_ms(); ms > 0; ms = next_round_ms())
		FOR_CPU_MS(ms)
			cblas_dgemm(CblasColMajor, CblasNoTrans, CblasTrans, ORDER, ORDER, ORDER, 1, a, ORDER, a, ORDER,
				    0, product, ORDER);
}

SCENARIO(match)
{
	static unsigned char text[100000];
	PCRE2_SIZE offset;
	int error;
	pcre2_code *pattern =
		pcre2_compile((PCRE2_SPTR) "(?:([a-z]+)\\b.){2,3}\\d", PCRE2_ZERO_TERMINATED, 0, &error, &offset, NULL);
	pcre2_match_data *found = pcre2_match_data_create_from_pattern(pattern, NULL);

	for (size_t i = 0; i < sizeof(text); i++)
		text[i] = i % 7 == 0 ? '-' : 'a' + i % 26;
	if (pcre2_jit_compile(pattern, PCRE2_JIT_COMPLETE) != 0)
		errx(EXIT_FAILURE, "PCRE2 has no JIT.");
	for (long ms = next_round_ms(); ms > 0; ms = next_round_ms())
		FOR_CPU_MS(ms)
			pcre2_match(pattern, text, sizeof(text), 0, 0, found, NULL);
}

DEFINE_MAIN(ENTRY(multiply), ENTRY(match));
