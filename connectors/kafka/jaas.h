/* connectors/kafka/jaas.h: the module and its settings in Java's sasl.jaas.config:
 *   org.apache.kafka.common.security.plain.PlainLoginModule required username="ann" password="a;b=c"; */
#pragma once

#include "sql/plan.h"

typedef enum { MR_JAAS_PLAIN, MR_JAAS_SCRAM, MR_JAAS_OAUTH, MR_JAAS_IAM } mr_jaas_module;

typedef struct {
    mr_jaas_module module;
    const char **settings; /* Names and values in turn. */
    size_t count;
} mr_jaas_login;

const char *mr_jaas_setting(const mr_jaas_login *login, const char *name); /* Or NULL. */

/* An error never quotes the value. */
MR_MUST_USE bool mr_jaas_parse(const mr_option *option, mr_arena *arena, mr_jaas_login *out, mr_error *err);
