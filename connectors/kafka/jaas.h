/* connectors/kafka/jaas.h: the user and password in Java's sasl.jaas.config:
 *   org.apache.kafka.common.security.plain.PlainLoginModule required username="ann" password="a;b=c"; */
#pragma once

#include "sql/plan.h"

typedef struct {
    const char *username, *password;
    bool scram; /* Otherwise PLAIN. */
} mr_jaas_login;

/* An error never quotes the value. */
MR_MUST_USE bool mr_jaas_parse(const mr_option *option, mr_arena *arena, mr_jaas_login *out, mr_error *err);
