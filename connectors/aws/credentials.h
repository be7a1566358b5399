/* connectors/aws/credentials.h: AWS's chain of credentials, kept until shortly before they expire. */
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "connectors/aws/signer.h"

typedef struct {
    const char *arn, *external_id, *session_name;
} mr_aws_role;

/* The first part is what the user has said, and any of it may be NULL. The rest starts zeroed. Threads: any. */
typedef struct {
    mr_aws_keys given;
    mr_aws_role role; /* Assumed with whatever the chain finds. */
    const char *profile, *region, *sts_endpoint;

    pthread_mutex_t lock;
    mr_arena arena;
    mr_aws_keys kept;
    time_t refresh_at;
} mr_aws_identity;

/* May block. The keys are copied to the arena. */
MR_MUST_USE bool mr_aws_keys_of(mr_aws_identity *identity, mr_arena *arena, mr_aws_keys *out, mr_error *err);
void mr_aws_identity_expire(mr_aws_identity *identity); /* The next call looks for keys afresh. */
void mr_aws_identity_free(mr_aws_identity *identity);

const char *mr_aws_default_region(const char *profile, mr_arena *arena); /* Or NULL. */
/* From AWS_ENDPOINT_URL_`variable`, AWS_ENDPOINT_URL or the profile's endpoint_url. Or NULL. */
const char *mr_aws_given_endpoint(const char *variable, mr_arena *arena);
/* The given endpoint, or else AWS's own. */
const char *mr_aws_endpoint(const char *service, const char *variable, const char *region, mr_arena *arena);
