/* Usage: make-sample FILE
 * Writes a small store in today's format, with something of every kind in it. test_store.py knows what that is. */

#include <fcntl.h>

#include "common/io.h"
#include "daemon/store/database/late-names.h"
#include "tests/unit/support/station.h"
#include "tests/unit/support/test.h"

static const char container[] = "/docker/c0ffee0000000000000000000000000000000000000000000000000000000000";

static void sample_other_code(struct station *station, uint32_t pid, struct image *image, uint64_t address,
			      const char *name)
{
	struct sample_weight weight = { 0, SAMPLE_NS };
	struct record record = { .time_ns = ++station->sim->now_ns,
				 .pid = pid,
				 .tid = pid,
				 .sample.weights = cursor_over(&weight, sizeof(weight)) };
	static struct stack stack = { .depth = 2 };
	struct task task;

	stack.frames[0] = image_frame(image, address);
	stack.frames[1] = (struct frame){ NULL, MARK_UNKNOWN };
	frame_site(stack.frames[0])->name = image_add_text(image, name);
	task = task_of_sample(&record, sim_resolve(station->sim, pid, record.time_ns), NULL);
	history_add(station->history, &record, &task, &stack);
	image_unref(image);
}

static struct image *stripped_image(void)
{
	struct image *image = must(image_new(IMAGE_ELF, "/lib/stripped.so"));

	image->clues = (struct debug_clues){ { 3, { 1, 2, 3 } }, "stripped.debug", 99 };
	return image;
}

/* It takes 70 s. */
static void live_through_scene(struct station *station)
{
	station_spawn(station, 1, 100, "server", 1000);
	station_spawn(station, 1, 200, "make", 1001);
	sim_fork(station->sim, 100, 100, 100, 101);
	sim_rename(station->sim, 100, 101, "worker");
	for (uint32_t second = 0; second < 70; second++) {
		station_sample(station, (struct made_sample){ 100,
							      100 + second % 2,
							      second % 2,
							      { 0x110, 0x220 },
							      { 0, 1000 + second },
							      .cgroup = "/system.slice/web.service" });
		if (second < 5) {
			station_spawn(station, 200, 300 + second, "cc", 1001);
			station_sample(station, (struct made_sample){ 300 + second, .addresses = { 0x330 },
								      .cgroup = container, .is_truncated = true });
		}
		station_wait(station, 1);
	}
	sample_other_code(station, 100, must(image_new(IMAGE_KERNEL, KERNEL_IMAGE_PATH)), UINT64_C(0xffffffff81000000),
			  "schedule");
	sample_other_code(station, 100, must(image_new(IMAGE_JIT, JIT_IMAGE_PATH)), 0x7f0000, "Orders.total()");
	sample_other_code(station, 100, must(image_new(IMAGE_UNREAD, "/lib/unread.so")), 0x40, "");
	sample_other_code(station, 100, stripped_image(), 0x50, "");
	history_add_missing(station->history,
			    &(struct record){ .type = RECORD_LOST, .time_ns = station->sim->now_ns, .n_samples = 3 });
	station_wait(station, 1);
}

/* After its samples have been stored. */
static void learn_lines(struct image *image)
{
	uint32_t file = image_add_text(image, "/src/app.c"),
		 outer = image_add_place(image, (struct place){ 0, file, 10, 0 });

	frame_site(image_frame(image, 0x220))->place =
		image_add_place(image, (struct place){ image_add_text(image, "hash"), file, 20, outer });
}

static void add_late_names(struct sql *store)
{
	_cleanup_(byte_vec_done) struct byte_vec names = {};
	struct image *image = stripped_image();

	frame_site(image_frame(image, 0x50))->name = image_add_text(image, "named_late");
	assert_ok(late_names_pack(image, &names));
	SQL_RUN(store, "UPDATE builds SET names = ? WHERE path = ?", SQL_BLOB(names.items, names.n),
		SQL_TEXT(image->path));
	assert_ok(store->error);
	image_unref(image);
}

int main(int argc, char **argv)
{
	_cleanup_(station_freep) struct station *station = station_new();
	_cleanup_close_ int fd = argc == 2 ? open(argv[1], O_WRONLY | O_CREAT | O_EXCL, 0644) : -1;
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	/* They leave the scenes in the coarsest tier, the one before it, and the two finest. */
	static const uint32_t pauses_s[] = { 2 * DAY_S - 71, 3600 - 71, 0 };
	char path[PATH_MAX + 16];

	if (fd < 0) {
		fprintf(stderr, "Usage: make-sample NEW_FILE\n");
		return EXIT_USAGE;
	}
	station->events.all.events[station->events.all.n++] =
		(struct event_spec){ .name = "cycles", .frequency = 100, .leader = 1 };
	ARRAY_FOREACH(pause_s, pauses_s) {
		station_start(station);
		live_through_scene(station);
		learn_lines(station->image);
		station_stop(station);
		station_wait(station, *pause_s);
	}
	station_start(station);
	add_late_names(&station->writer.store);
	station_stop(station);
	snprintf(path, sizeof(path), "%s/" STORE_FILE_NAME, station->directory);
	assert_ok(read_file_at(AT_FDCWD, path, MIB, &bytes));
	assert_ok(write_all(fd, bytes.items, bytes.n));
	return EXIT_SUCCESS;
}
