/* connectors/kinesis/frames.h: AWS's event stream, and the aggregates of the Kinesis Producer Library. */
#pragma once

#include "base/buf.h"

typedef struct {
    mr_bytes event, exception; /* Its type: one of these is not empty. */
    mr_bytes payload;
} mr_event_frame;

/* 1 with a frame, which `in` has passed; 0 if more bytes are needed; -1 if it is damaged. */
int mr_event_frame_take(mr_bytes *in, mr_event_frame *out);

typedef struct {
    mr_bytes key, data;
} mr_user_record;

/* What is not a sound aggregate is one record. */
mr_user_record *mr_kpl_split(mr_user_record outer, mr_arena *arena, size_t *count);
