/* udf/hosted/isolation.h: finds out whether a call is what killed or hung its process.
 *
 * Every call that was under way when the process was lost is made again, alone in the new one. A call is to blame if
 * it ends the process again and again, while a control call with another record comes through in between. If the
 * control fails too, the code is broken whatever the record, and the pipeline must stop. */
#pragma once

#include "udf/hosted/host.h"

typedef struct mr_isolation mr_isolation;
struct mr_isolation {
    mr_site *site;
    mr_caller caller;
    /* Makes a whole call, with mr_site_call_exclusive. False if the process was lost. A control's result is not used.
     */
    bool (*call)(mr_isolation *isolation, mr_bytes payload, bool is_control);
    /* Optional: whether a lost request of the site holds a record, and so may serve as a control. */
    bool (*holds_record)(mr_bytes payload);
};

typedef enum {
    MR_ISOLATED_ANSWERED,
    MR_ISOLATED_TO_BLAME, /* Reject its row: `err` says why. */
    MR_ISOLATED_BROKEN,   /* Stop the pipeline: `err` says why. */
} mr_isolated;

mr_isolated mr_isolate(mr_isolation *isolation, mr_bytes payload, mr_error *err); /* Yields. */

void mr_site_keep_control(mr_site *site, mr_bytes payload);

/* Keeps a payload that succeeded, as a control. */
static inline void mr_site_note_survived(mr_site *site, mr_bytes payload)
{
    if (MR_UNLIKELY(!site->has_fresh_control))
        mr_site_keep_control(site, payload);
}
