/* connectors/kafka/blocking_client.h: one topic's bytes, written or read from outside any pipeline, for `millrace
 * bench`. The table gives the client's options, and its name is the topic. These calls block. One thread at a time. */
#pragma once

#include "connectors/connector.h"

typedef struct mr_blocking_client mr_blocking_client;

mr_blocking_client *mr_blocking_client_open_writer(const mr_table *table, bool send_at_once, mr_error *err);
mr_blocking_client *mr_blocking_client_open_reader(const mr_table *table,
                                                   mr_error *err); /* From where the topic ends now. */
void mr_blocking_client_close(mr_blocking_client *self);           /* Accepts NULL. */

/* Copies the message. MR_WRITE_FULL comes after a short wait. MR_WRITE_FAILED may be about an earlier message. */
mr_written mr_blocking_client_write(mr_blocking_client *self, mr_bytes key, mr_bytes value, mr_error *err);
MR_MUST_USE bool mr_blocking_client_flush(mr_blocking_client *self, int timeout_ms, mr_error *err);

/* MR_READ_ROW, with a value that is borrowed until the next call; MR_READ_EMPTY; or MR_READ_FAILED. */
mr_read mr_blocking_client_read(mr_blocking_client *self, int timeout_ms, mr_bytes *value, mr_error *err);
