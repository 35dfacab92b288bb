/* Stacks that no test can bring about on a shared machine. The system tests have the others. */

#include "daemon/runtime/cpython.h"
#include "daemon/runtime/hotspot.h"
#include "daemon/waits/reason.h"
#include "tests/unit/support/test.h"

#define FRAMES_MAX 32
#define FUTEX "k:futex_wait k:do_futex "

/* Frames are words, innermost first, each after a letter for its image: the kernel, libc, the program, GLib, Python's C
 * code or the JVM's. */
static enum wait_reason reason_of(const char *stack, struct wait_evidence evidence)
{
	static const char letters[] = "kcpgyj";
	struct image *images[] = {
		image_new(IMAGE_KERNEL, "[kernel]"),      image_new(IMAGE_ELF, "/lib/libc.so.6"),
		image_new(IMAGE_ELF, "/bin/app"),         image_new(IMAGE_ELF, "/lib/libglib-2.0.so.0"),
		image_new(IMAGE_ELF, "/usr/bin/python3"), image_new(IMAGE_ELF, "/lib/libjvm.so"),
	};
	_cleanup_(reason_cache_done) struct reason_cache cache = {};
	_cleanup_free_ char *words = must(strdup(stack));
	struct frame frames[FRAMES_MAX];
	enum wait_reason reason;
	char *rest;

	images[4]->runtimes = CPYTHON_BIT;
	images[5]->runtimes = HOTSPOT_BIT;
	evidence.frames = frames;
	for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
		struct image *image = images[strchr(letters, *word) - letters];

		frames[evidence.depth] = image_frame(image, evidence.depth);
		frame_site(frames[evidence.depth++])->name = image_add_text(image, word + 2);
	}
	reason = reason_for_sleep(&cache, &evidence);
	assert_int_equal(reason_for_sleep(&cache, &evidence), reason);
	ARRAY_FOREACH(image, images)
		image_unref(*image);
	return reason;
}

static struct wait_evidence in_state(enum thread_state state)
{
	return (struct wait_evidence){ .is_whole = true, .finding = { .state = state, .flags = COPY_HAS_REGISTERS } };
}

static struct wait_evidence polling(uint8_t n_files, uint8_t files)
{
	struct wait_evidence evidence = in_state(THREAD_ASLEEP);

	evidence.finding.flags |= COPY_KNOWS_FILES;
	evidence.finding.n_files = n_files;
	evidence.finding.files = files;
	return evidence;
}

static void reclaim_and_swap_are_memory_though_they_wait_for_the_disk(void **state)
{
	assert_int_equal(reason_of("k:folio_wait_bit_common k:filemap_read", in_state(THREAD_IN_IO)), WAIT_DISK);
	assert_int_equal(reason_of("k:folio_wait_bit_common k:do_swap_page", in_state(THREAD_IN_IO)), WAIT_MEMORY);
	assert_int_equal(reason_of("k:rq_qos_wait k:try_to_free_mem_cgroup_pages", in_state(THREAD_IN_IO)),
			 WAIT_MEMORY);
	assert_int_equal(reason_of("k:jbd2_log_wait_commit k:ext4_sync_file", in_state(THREAD_BLOCKED)), WAIT_DISK);
	assert_int_equal(reason_of("k:rpc_wait_bit_killable k:vfs_fsync", in_state(THREAD_BLOCKED)), WAIT_NETWORK);
	assert_int_equal(reason_of("k:io_cqring_wait", in_state(THREAD_IN_IO)), WAIT_IDLE);
}

static void a_kernel_thread_is_idle_unless_it_is_blocked(void **state)
{
	struct wait_evidence evidence = { .is_whole = true, .finding.state = THREAD_ASLEEP };

	assert_int_equal(reason_of("k:smpboot_thread_fn k:kthread", evidence), WAIT_IDLE);
	evidence.finding.state = THREAD_BLOCKED;
	assert_int_equal(reason_of("k:frobnicate k:kthread", evidence), WAIT_OTHER);
}

static void only_the_innermost_frame_tells_of_a_kernels_lock(void **state)
{
	assert_int_equal(reason_of("k:vm_mmap_pgoff k:ksys_mmap_pgoff", in_state(THREAD_BLOCKED)), WAIT_LOCK);
	assert_int_equal(reason_of("k:frobnicate k:vm_mmap_pgoff", in_state(THREAD_BLOCKED)), WAIT_OTHER);
}

static void what_cannot_be_told_is_other(void **state)
{
	struct wait_evidence cut = in_state(THREAD_ASLEEP);

	cut.is_whole = false;
	assert_int_equal(reason_of(FUTEX "c:pthread_cond_wait p:worker", in_state(THREAD_ASLEEP)), WAIT_IDLE);
	assert_int_equal(reason_of(FUTEX "c:pthread_cond_wait p:worker", cut), WAIT_OTHER);
	assert_int_equal(reason_of(FUTEX "c:pthread_cond_wait j:park", cut), WAIT_OTHER);
	assert_int_equal(reason_of(FUTEX "c:sem_wait p:worker", in_state(THREAD_ASLEEP)), WAIT_OTHER);
	assert_int_equal(reason_of("k:do_sys_poll c:poll p:main", in_state(THREAD_ASLEEP)), WAIT_OTHER);
	assert_int_equal(reason_of("k:do_sys_poll c:poll p:main", polling(2, FILES_LOCAL | FILES_OTHER)), WAIT_OTHER);
	assert_int_equal(reason_of("k: c:read", in_state(THREAD_ASLEEP)), WAIT_OTHER);
}

static void a_queue_is_idle_only_near_the_threads_root(void **state)
{
	assert_int_equal(
		reason_of(FUTEX "c:pthread_cond_wait p:Queue::pop p:b p:c p:d p:e p:f", in_state(THREAD_ASLEEP)),
		WAIT_IDLE);
	assert_int_equal(reason_of(FUTEX "c:pthread_cond_wait p:Queue::pop p:b p:c p:d p:e p:f p:g p:h p:i p:j p:k",
				   in_state(THREAD_ASLEEP)),
			 WAIT_OTHER);
	assert_int_equal(reason_of(FUTEX "c:pthread_cond_wait p:Queue::push p:main", in_state(THREAD_ASLEEP)),
			 WAIT_OTHER);
}

static void names_that_only_look_alike_are_told_apart(void **state)
{
	assert_int_equal(reason_of("k:do_wait_intr_irq k:eventfd_read", in_state(THREAD_ASLEEP)), WAIT_IDLE);
	assert_int_equal(reason_of("k:do_sys_poll c:poll c: c:getaddrinfo p:main", polling(1, FILES_LISTENER)),
			 WAIT_NETWORK);
}

static void only_pythons_own_condition_variable_is_the_gil(void **state)
{
	assert_int_equal(
		reason_of(FUTEX "c: c:pthread_cond_timedwait y: y:PyEval_RestoreThread", in_state(THREAD_ASLEEP)),
		WAIT_LOCK);
	assert_int_equal(reason_of(FUTEX "c:pthread_cond_wait p:a p:b p:c y:d y:e", in_state(THREAD_ASLEEP)),
			 WAIT_OTHER);
}

static void a_poll_goes_by_its_files_and_its_caller(void **state)
{
	assert_int_equal(reason_of("k:do_select c:select p:nap", polling(0, 0)), WAIT_SLEEP);
	assert_int_equal(reason_of("k:do_sys_poll c:poll p:fetch", polling(2, FILES_INTERNET | FILES_LOCAL)),
			 WAIT_NETWORK);
	assert_int_equal(reason_of("k:do_sys_poll c:poll p:serve", polling(VISIT_FILES_MAX + 1, 0)), WAIT_IDLE);
	assert_int_equal(reason_of("k:do_sys_poll c:poll g: g:g_main_loop_run", polling(1, FILES_LOCAL)), WAIT_IDLE);
	assert_int_equal(reason_of("k:do_sys_poll c:poll p:query g:g_main_loop_run", polling(1, FILES_LOCAL)),
			 WAIT_NETWORK);
}

static void postgresql_waits_for_a_row_in_epoll(void **state)
{
	assert_int_equal(
		reason_of("k:ep_poll c:epoll_wait p:WaitEventSetWait p:WaitLatch p:ProcSleep", in_state(THREAD_ASLEEP)),
		WAIT_LOCK);
	assert_int_equal(reason_of("k:ep_poll c:epoll_wait p:WaitEventSetWait p:secure_read", in_state(THREAD_ASLEEP)),
			 WAIT_IDLE);
}

RUN_TESTS(TEST(reclaim_and_swap_are_memory_though_they_wait_for_the_disk),
	  TEST(a_kernel_thread_is_idle_unless_it_is_blocked), TEST(only_the_innermost_frame_tells_of_a_kernels_lock),
	  TEST(what_cannot_be_told_is_other), TEST(a_queue_is_idle_only_near_the_threads_root),
	  TEST(names_that_only_look_alike_are_told_apart), TEST(only_pythons_own_condition_variable_is_the_gil),
	  TEST(a_poll_goes_by_its_files_and_its_caller), TEST(postgresql_waits_for_a_row_in_epoll));
