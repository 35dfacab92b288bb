/* writer-role: the writer's process, which answers the loop's requests. It has no capabilities, and has seen
 * no stack. */
#pragma once

#include "daemon/roles/protocol.h"
#include "daemon/store/writer/writer.h"

/* Carries out one request. Its answer is the writer's report. */
void writer_serve(struct writer *writer, enum message_type type, struct cursor body);

int writer_main(void);
