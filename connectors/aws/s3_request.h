/* connectors/aws/s3_request.h: one signed request to S3, with its retries. */
#pragma once

#include "connectors/aws/s3.h"

typedef struct {
    const char *method, *url;
    const char *query;  /* With its names in order and its values escaped. Or NULL. */
    const char *listed; /* For messages: the prefix, if the request lists the bucket. */
    const char *range;  /* Or NULL. */
    const mr_s3_etag *condition;
    mr_bytes body;

    mr_buf *answer;    /* Its contents are replaced. Or NULL. */
    mr_s3_etag *etag;  /* Or NULL. */
    long *only_status; /* Or NULL. With it, the request is sent once, and this gets the answer's HTTP status. */
} mr_s3_request;

mr_s3_result mr_s3_send(mr_s3 *s3, const mr_s3_request *request, mr_error *err);
