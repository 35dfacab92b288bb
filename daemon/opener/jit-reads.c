#include "daemon/opener/jit-reads.h"

#include <pthread.h>

#include "common/clock.h"
#include "daemon/opener/jit-follow.h"

/* By serial. A follower is NULL here while a thread is reading with it. */
DEFINE_HASH(follower_hash, uint64_t, struct jit_follower *);

/* It is never held across a call that can block, as freeing a follower can. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct follower_hash followers;

/* NULL if the serial is new. Either way it keeps the serial's place, for give_back(). */
static struct jit_follower *borrow(uint64_t serial)
{
	struct jit_follower *follower = NULL;
	struct jit_follower **slot;

	pthread_mutex_lock(&lock);
	slot = follower_hash_ensure(&followers, serial);
	if (slot)
		follower = TAKE_PTR(*slot);
	pthread_mutex_unlock(&lock);
	return follower;
}

/* Leaves the follower with the caller if the serial has been released meanwhile, or if a read that the loop gave up on
 * comes back after the next. */
static void give_back(uint64_t serial, struct jit_follower **follower)
{
	struct jit_follower **slot;

	pthread_mutex_lock(&lock);
	slot = follower_hash_get(&followers, serial);
	if (slot && !*slot)
		*slot = TAKE_PTR(*follower);
	pthread_mutex_unlock(&lock);
}

int jit_reads_serve_read(struct call *call)
{
	_cleanup_(byte_vec_done) struct byte_vec bytes = {};
	struct jit_reply reply = { .read_begin_ns = monotonic_ns() };
	struct parcel answer = { .head = &reply, .head_size = sizeof(reply) };
	struct jit_follower *follower;
	struct jit_request request;
	bool is_hung;
	int r;

	cursor_copy(&call->body, &request, sizeof(request));
	/* The device is not known yet, so a user's dead mount counts against that user. */
	is_hung = call_enter_device(call, (struct inode_id){ .major = UINT32_MAX, .minor = request.uid }) < 0;
	follower = borrow(request.serial);
	if (!follower && !is_hung)
		follower = jit_follower_new(&request);
	if (follower && !is_hung)
		jit_follower_read(follower, &request, cursor_string(&call->body), &reply, &bytes);
	reply.read_end_ns = monotonic_ns();

	/* Before the answer, after which the next read may come. */
	give_back(request.serial, &follower);
	answer.tail = bytes.items;
	answer.tail_size = bytes.n;
	r = call_answer(call, answer);
	jit_follower_free(follower);
	return r;
}

int jit_reads_serve_release(struct call *call)
{
	uint64_t serial = cursor_u64(&call->body);
	struct jit_follower *follower = NULL;
	struct jit_follower **slot;

	pthread_mutex_lock(&lock);
	slot = follower_hash_get(&followers, serial);
	if (slot)
		follower = *slot;
	follower_hash_remove(&followers, serial);
	pthread_mutex_unlock(&lock);
	jit_follower_free(follower);
	return 0;
}
