/* rt/checkpoint/epochs.h: the thread that cuts a job's run into epochs, commits them, and ends the job.
 *
 *   begin    sources put a barrier between two records, and it flows to the sinks. Nothing pauses.
 *   finish   on every worker, the barrier has passed each stage, the sinks have acknowledged what came before it, and
 *            the changelog is on disk.
 *   commit   one manifest names the epoch, with its positions and watermarks. */
#pragma once

#include "rt/worker.h"

/* Commits the starting positions, lets the sources read, and starts the thread. The workers are ready. */
MR_MUST_USE bool mr_epochs_start(mr_job *job, mr_error *err);
