#include "cli/test/session.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/log.h"
#include "cli/test/scripted.h"
#include "rt/rejects/rejects.h"

#define START_US (INT64_C(1735689600) * MR_US_PER_SECOND)       /* 2025-01-01T00:00:00Z */
#define CLOCK_MAX_US (INT64_C(253402300799) * MR_US_PER_SECOND) /* The end of the year 9999. */

enum { RESTART_WORKERS_MAX = 4 };

typedef struct {
    mr_script *script;
    const mr_arguments *arguments;
    mr_plan *plan;
    mr_scripted *scripted;
    mr_clock clock;
    _Atomic bool stopping;
    mr_job_config config;
    mr_job *job; /* Of the streaming queries, if there are any. */
    uint64_t rejects_seen;
} session;

void mr_script_report_error(const mr_script *script, const mr_error *err, mr_buf *report)
{
    if (script->line)
        mr_buf_printf(report, "  %s:%u: ", script->path, script->line);
    else
        mr_buf_text(report, "  ");
    mr_log_format_error(report, MR_LOG_ERROR, err);
}

static bool stop_streams(session *self, mr_error *err)
{
    mr_job *job = self->job;
    self->job = NULL;
    if (job)
        mr_job_stop(job);
    return !job || mr_job_finish(job, NULL, err);
}

static bool settle(session *self, mr_error *err)
{
    if (!self->job || mr_job_settle(self->job))
        return true;
    return stop_streams(self, err) && mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "the pipeline has stopped");
}

static bool start_streams(session *self, mr_error *err)
{
    const mr_plan *plan = self->plan;
    if (!plan->graph_count || !plan->graphs[plan->graph_count - 1].streaming)
        return true;
    self->job = mr_job_start(&plan->graphs[plan->graph_count - 1], &self->config, err);
    return self->job && settle(self, err);
}

static bool run_static_queries(session *self, mr_error *err)
{
    mr_job_config config = self->config;
    config.checkpoint = NULL;
    config.worker_count = 1;
    for (uint32_t i = 0; i < self->plan->graph_count && !self->plan->graphs[i].streaming; i++) {
        mr_job *job = mr_job_start(&self->plan->graphs[i], &config, err);
        if (!job || !mr_job_finish(job, NULL, err))
            return false;
    }
    return true;
}

/* Static queries run when a run of `table` steps ends, or at the first step if there is none before it. */
static bool runs_static_queries(const mr_script *script, uint32_t index)
{
    if (script->steps[index].kind != MR_STEP_TABLE)
        return index == 0;
    return index + 1 == script->step_count || script->steps[index + 1].kind != MR_STEP_TABLE;
}

static bool deliver(session *self, const mr_script_step *step, mr_error *err)
{
    int64_t now_us = self->clock.manual_us;
    if (step->kind == MR_STEP_ADVANCE) {
        self->clock.manual_us = MR_MIN(mr_add_saturating(now_us, step->advance_us), CLOCK_MAX_US);
        return true;
    }
    const mr_table *table = mr_scripted_feed(self->scripted, step, now_us, err);
    bool reloads = self->job && table && step->kind == MR_STEP_TABLE;
    return table && (!reloads || mr_job_reload(self->job, table, err));
}

/* Initial state is read as the streams start, so they then wait for the script's first tables. */
static uint32_t first_streaming_step(const session *self)
{
    bool has_initial_state = false;
    for (uint32_t i = 0; i < self->plan->graph_count; i++)
        for (uint32_t id = 0; id < self->plan->graphs[i].node_count; id++) {
            const mr_node *node = self->plan->graphs[i].nodes[id];
            has_initial_state |= node->kind == MR_NODE_PROCESS && node->input_count > 1;
        }
    uint32_t index = 0;
    while (has_initial_state && index < self->script->step_count && self->script->steps[index].kind == MR_STEP_TABLE)
        index++;
    return index;
}

static bool run_step(session *self, uint32_t index, mr_error *err)
{
    mr_script_step *step = &self->script->steps[index];
    self->script->line = step->line;
    if (!deliver(self, step, err) || !settle(self, err))
        return false;
    if (runs_static_queries(self->script, index) && !run_static_queries(self, err))
        return false;
    uint64_t rejects = mr_rejects_count(self->config.rejects);
    step->rejects = rejects - self->rejects_seen;
    if (self->arguments->restart && self->job) {
        self->config.worker_count = self->config.worker_count % RESTART_WORKERS_MAX + 1;
        mr_rejects_mute_queue(self->config.rejects, true);
        if (!stop_streams(self, err) || !start_streams(self, err))
            return false;
        mr_rejects_mute_queue(self->config.rejects, false);
    }
    /* A restart loads the joined tables again, and rejects their bad rows again. */
    self->rejects_seen = mr_rejects_count(self->config.rejects);
    mr_scripted_collect(self->scripted, step);
    return true;
}

static bool run_steps(session *self, mr_buf *report)
{
    mr_script *script = self->script;
    mr_error err;
    bool ran = true, passed = true;
    for (uint32_t i = 0, first = first_streaming_step(self); ran && passed && i < script->step_count; i++) {
        ran = (i != first || start_streams(self, &err)) && run_step(self, i, &err);
        passed = !ran || self->arguments->update || mr_step_check(script, &script->steps[i], report);
    }
    ran = ran && stop_streams(self, &err) && (!self->arguments->update || mr_script_rewrite(script, &err));
    if (!ran)
        mr_script_report_error(script, &err, report);
    return stop_streams(self, &err) && ran && passed;
}

static bool run_plan(session *self, mr_buf *report)
{
    mr_error err;
    char *directory = NULL;
    if (!(self->scripted = mr_scripted_create(self->plan, &err))) {
        mr_script_report_error(self->script, &err, report);
        return false;
    }
    bool passed = false;
    if (self->arguments->restart && !(directory = mr_dir_temporary(&err))) {
        mr_script_report_error(self->script, &err, report);
    } else {
        self->config = (mr_job_config){ .settings = &self->plan->settings,
                                        .endpoints = mr_scripted_endpoints(self->scripted),
                                        .clock = &self->clock,
                                        .rejects = mr_rejects_create(NULL, true),
                                        .stopping = &self->stopping,
                                        .checkpoint = directory,
                                        .worker_count = MR_MAX(self->arguments->pipeline.worker_count, 1),
                                        .no_sync = true };
        if (mr_rejects_connect_jobs(self->config.rejects, self->plan, &err))
            passed = run_steps(self, report);
        else
            mr_script_report_error(self->script, &err, report);
        mr_rejects_destroy(self->config.rejects);
    }
    if (directory)
        mr_dir_remove(directory);
    free(directory);
    mr_scripted_destroy(self->scripted);
    return passed;
}

/* A syntax error or an unknown name is more likely a mistake in the test than the refusal that it means to check. */
static bool is_mistake_in_test(const char *code)
{
    static const char *const prefixes[] = { "PARSE_SYNTAX_ERROR",      "UNCLOSED_",       "UNRESOLVED_",
                                            "TABLE_OR_VIEW_NOT_FOUND", "FIELD_NOT_FOUND", "UNSUPPORTED_DATATYPE" };
    for (size_t i = 0; code && i < MR_COUNT(prefixes); i++)
        if (strncmp(code, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static bool is_as_expected(const mr_script_step *step, const mr_error *refusal, mr_buf *report)
{
    if (!step->says) {
        if (!is_mistake_in_test(refusal->code) || strstr(step->operand, refusal->code))
            return true;
        mr_buf_text(report, "  the pipeline has a syntax error or an unknown name. If that is meant, add \"says\":\n");
        return false;
    }
    /* The quoted line of SQL is left out, since it would match whatever the pipeline holds. */
    char *message = mr_format("%s [%s]\n%s\n%s", refusal->what, refusal->code ?: "", refusal->cause, refusal->hint);
    bool found = strstr(message, step->says) != NULL;
    free(message);
    if (!found)
        mr_buf_printf(report, "  the pipeline was refused, but the message lacks \"%s\":\n", step->says);
    return found;
}

bool mr_script_run(mr_script *script, const char *sql_path, const mr_arguments *arguments, mr_buf *report)
{
    mr_error err;
    session self = { script, arguments, mr_cli_compile_file(arguments, sql_path, &mr_scripted_catalog, &err),
                     .clock = { true, START_US } };
    bool must_be_refused = script->steps[0].kind == MR_STEP_REFUSED;
    if (!self.plan) {
        bool passed = must_be_refused && err.fault != MR_FAULT_EXTERNAL && is_as_expected(script->steps, &err, report);
        if (!passed)
            mr_script_report_error(script, &err, report);
        return passed;
    }
    if (must_be_refused)
        mr_buf_printf(report, "  the pipeline was accepted, but must be refused: %s\n", script->steps[0].operand);
    bool passed = !must_be_refused && run_plan(&self, report);
    mr_plan_free(self.plan);
    return passed;
}
