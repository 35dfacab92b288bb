#include "tests/unit/support/fake-helpers.h"

#include <inttypes.h>

#include "tests/unit/support/test.h"

void letter_done(struct letter *letter)
{
	byte_vec_done(&letter->body);
}

static int keep_letter(void *userdata, enum helper helper, const struct parcel *parcel)
{
	struct letter letter = { .helper = helper, .type = parcel->type, .id = parcel->id };
	struct fake_helpers *fake = userdata;

	if (fake->send_error < 0)
		return fake->send_error;
	if (parcel->type == MESSAGE_RELEASE_FILE)
		fake->n_released += ((const struct release_request *)parcel->head)->n_holds;
	if (parcel->id == 0)
		return 0;
	assert_ok(byte_vec_extend_to(&letter.body, parcel_size(parcel)));
	parcel_copy_body(parcel, letter.body.items);
	assert_ok(letter_vec_push(&fake->letters, letter));
	return 0;
}

static void drop_letters(struct fake_helpers *fake, enum helper helper)
{
	size_t n_kept = 0;

	VEC_FOREACH(letter, &fake->letters)
		if (letter->helper == helper)
			letter_done(letter);
		else
			fake->letters.items[n_kept++] = *letter;
	fake->letters.n = n_kept;
}

static void stop(void *userdata, enum helper helper)
{
	struct fake_helpers *fake = userdata;

	fake->n_stops[helper]++;
	drop_letters(fake, helper);
}

static struct usage_totals read_usage(void *userdata)
{
	return ((const struct fake_helpers *)userdata)->usage;
}

static uint64_t running_cpu_ns(void *userdata)
{
	return read_usage(userdata).cpu_ns;
}

void fake_helpers_init(struct fake_helpers *fake)
{
	struct transport transport = {
		.send = keep_letter,
		.stop = stop,
		.read_usage = read_usage,
		.running_cpu_ns = running_cpu_ns,
		.userdata = fake,
	};

	*fake = (struct fake_helpers){};
	assert_ok(requests_new(transport, &fake->requests));
}

void fake_helpers_done(struct fake_helpers *fake)
{
	requests_free(fake->requests);
	VEC_FOREACH(letter, &fake->letters)
		letter_done(letter);
	letter_vec_done(&fake->letters);
}

const struct letter *fake_helpers_find(const struct fake_helpers *fake, enum helper helper, enum message_type type)
{
	VEC_FOREACH(letter, &fake->letters)
		if (letter->helper == helper && letter->type == type)
			return letter;
	return NULL;
}

struct letter fake_helpers_take(struct fake_helpers *fake, const struct letter *letter)
{
	struct letter taken = *must(letter);

	letter_vec_splice(&fake->letters, (size_t)(letter - fake->letters.items), 1, NULL, 0);
	return taken;
}

void fake_helpers_answer(struct fake_helpers *fake, const struct letter *taken, struct parcel answer)
{
	/* With nothing to spare behind it, so that ASan sees a read beyond the end. */
	_cleanup_free_ char *body = must(malloc(MAX(parcel_size(&answer), 1)));
	struct delivery delivery = {
		.type = taken->type,
		.id = taken->id,
		.body = cursor_over(body, parcel_size(&answer)),
		.fd = parcel_has_fd(&answer) ? dup(*answer.fd) : -1,
	};

	parcel_copy_body(&answer, body);
	requests_take_answer(fake->requests, taken->helper, &delivery);
	closep(&delivery.fd);
}

void fake_helpers_kill(struct fake_helpers *fake, enum helper helper, const char *fate)
{
	drop_letters(fake, helper);
	requests_take_death(fake->requests, helper, fate);
}

void put_made_up_names(struct cursor addresses, struct byte_vec *out)
{
	assert_ok(byte_vec_append(out, (const char *)&(struct name_summary){}, sizeof(struct name_summary)));
	for (uint32_t i = 0; addresses.left > 0; i++) {
		uint64_t address = cursor_u64(&addresses);
		uint32_t numbers[] = { address & 0xff, i };
		char name[32];

		assert_ok(byte_vec_append(out, (const char *)numbers, sizeof(numbers)));
		assert_ok(byte_vec_append(out, name, (size_t)sprintf(name, "f%" PRIx64, address >> 8) + 1));
	}
}
