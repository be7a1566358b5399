/* The text of sasl.jaas.config. */
#include "connectors/kafka/jaas.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    mr_arena arena = { 0 };
    mr_option option = { "kafka.sasl.jaas.config", mr_arena_string(&arena, (mr_bytes){ (const char *)data, size }) };
    mr_jaas_login login = { 0 };
    if (mr_jaas_parse(&option, &arena, &login, &(mr_error){ 0 }))
        for (size_t i = 0; i < login.count; i += 2)
            MR_ASSERT(strlen(mr_jaas_setting(&login, login.settings[i])) < size);
    mr_arena_free(&arena);
    return 0;
}
