#include "udf/hosted/isolation.h"

#include <signal.h>

#include "host/process.h"

enum {
    LOSSES_TO_BLAME = 2,
    KILLS_TO_BLAME = 4, /* SIGKILL may come from outside, as well as from a record that takes all the memory. */
    CONTROLS_MAX = 5,
    BLAMED_IN_A_ROW_MAX = 100,
    BLAMED_WITHOUT_CONTROL_MAX = 3,
};

void mr_site_keep_control(mr_site *site, mr_bytes payload)
{
    site->control.size = 0;
    mr_buf_append(&site->control, payload.data, payload.size);
    site->has_fresh_control = true;
    site->blamed_in_a_row = 0;
}

/* Bad records tend to come together, so the controls are spread over the lost requests, from the last backwards. */
static size_t choose_controls(const mr_isolation *self, mr_bytes suspect, mr_bytes *controls)
{
    const mr_site *site = self->site;
    mr_arena *arena = self->caller.arena;
    if (site->control.size && !mr_bytes_equal(mr_buf_bytes(&site->control), suspect)) {
        controls[0] = controls[1] =
            (mr_bytes){ mr_arena_copy(arena, site->control.data, site->control.size), site->control.size };
        return 2;
    }
    mr_bytes *others = NULL;
    size_t count = 0;
    for (mr_marshal_reader lost = mr_site_lost_requests(site); lost.rest.size && !lost.broken;) {
        mr_marshal_take_tuple(&lost);
        mr_marshal_take_int(&lost);
        bool is_ours = mr_marshal_take_int(&lost) == site->number;
        mr_bytes payload = mr_marshal_skip(&lost);
        if (is_ours && !mr_bytes_equal(payload, suspect) && (!self->holds_record || self->holds_record(payload)))
            MR_ARENA_PUSH(arena, others, count, payload);
    }
    size_t chosen = MR_MIN(count, (size_t)CONTROLS_MAX);
    for (size_t i = 0; i < chosen; i++) {
        mr_bytes other = others[count - 1 - i * count / chosen];
        controls[i] = (mr_bytes){ mr_arena_copy(arena, other.data, other.size), other.size };
    }
    return chosen;
}

/* Whether the code works for other records. With no other record to try, the answer is yes, but only a few times. */
static bool works_for_others(mr_isolation *self, mr_bytes suspect)
{
    mr_site *site = self->site;
    mr_bytes controls[CONTROLS_MAX];
    size_t count = choose_controls(self, suspect, controls);
    for (size_t i = 0; i < count; i++) {
        if (!self->call(self, controls[i], true))
            continue;
        if (!site->control.size)
            mr_site_keep_control(site, controls[i]);
        return site->blamed_in_a_row < BLAMED_IN_A_ROW_MAX;
    }
    return !count && site->blamed_in_a_row < BLAMED_WITHOUT_CONTROL_MAX;
}

static mr_isolated judge(mr_isolation *self, mr_bytes payload)
{
    for (int losses = 1; !self->call(self, payload, false); losses++) {
        if (losses >= (mr_site_loss(self->site)->signal == SIGKILL ? KILLS_TO_BLAME : LOSSES_TO_BLAME))
            return MR_ISOLATED_TO_BLAME;
        if (!works_for_others(self, payload))
            return MR_ISOLATED_BROKEN;
    }
    return MR_ISOLATED_ANSWERED;
}

mr_isolated mr_isolate(mr_isolation *isolation, mr_bytes payload, mr_error *err)
{
    mr_site *site = isolation->site;
    mr_site_begin_exclusive(site, &isolation->caller);
    mr_isolated verdict = judge(isolation, payload);
    mr_site_end_exclusive(site);
    if (verdict == MR_ISOLATED_ANSWERED)
        return verdict;
    const mr_host_loss *loss = mr_site_loss(site);
    millrace_fail(&(millrace_call){ site->routine, isolation->caller.arena, err }, "%s the %s process%s",
                  loss->was_silent ? "it hangs" : "it kills", mr_language_name(site->routine->language),
                  verdict == MR_ISOLATED_BROKEN ? ", whatever the record" : "");
    mr_error_cause(err, "%s", loss->why.cause);
    if (verdict == MR_ISOLATED_BROKEN) {
        err->fault = MR_FAULT_EXTERNAL;
        mr_error_hint(err, "Nothing is lost: a run with --checkpoint goes on from its last one.%s",
                      loss->was_silent ? " If the code is only slow, raise function.timeout." : "");
    }
    site->has_fresh_control = false;
    site->blamed_in_a_row++;
    return verdict;
}
