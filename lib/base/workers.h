/* A handle's threads. They spin briefly between jobs, then sleep. */
#ifndef TIDLC_BASE_WORKERS_H
#define TIDLC_BASE_WORKERS_H

#include "base/pool.h"

typedef struct workers workers;

/* `count` includes the calling thread; 0 is one for each processor. The threads end with the
 * pool. */
workers *workers_new(pool *p, int count);
int workers_count(const workers *w); /* 1 for NULL */

/* A tidlc_parallel_fn: calls task(job, i) for each i in [0, count), where count is at most
 * workers_count. The pool may be NULL. Tasks may not fail, allocate or call this again. */
void workers_run(void *arg, tidlc_task_fn *task, void *job, int count);

#endif
