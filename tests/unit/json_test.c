/* JSON's quick ways to read and write must agree with the general ones, and with other people's libraries. */
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "expr/convert.h"
#include "expr/json/connect.h"
#include "expr/numbers/decimal.h"
#include "expr/numbers/real.h"
#include "expr/time/time.h"
#include "tests/fuzz/json_agreement.h"
#include "tests/unit/unit.h"

/* Check's own assertions write to a file each time that they pass. */
#define REQUIRE(condition, ...) ((condition) ? (void)0 : ck_abort_msg(__VA_ARGS__))
#define PICK(choices) ((choices)[below(MR_COUNT(choices))])

static unsigned short seed[3] = { 18, 2, 3 };

static size_t below(size_t bound)
{
    return (size_t)nrand48(seed) % bound;
}

static uint64_t any_word(void)
{
    return (uint64_t)jrand48(seed) << 32 ^ (uint32_t)jrand48(seed);
}

static void add_digits(mr_buf *out, size_t count)
{
    while (count--)
        mr_buf_byte(out, (char)('0' + below(10)));
}

static void add_number(mr_buf *out)
{
    static const char *const edges[] = { "0",
                                         "-0",
                                         "-0.0",
                                         "0.00",
                                         "127",
                                         "128",
                                         "-129",
                                         "32768",
                                         "2147483648",
                                         "1e2",
                                         "16777217",
                                         "9007199254740993",
                                         "9223372036854775807",
                                         "9223372036854775808",
                                         "-9223372036854775808",
                                         "18446744073709551617",
                                         "2024010112",
                                         "20240101",
                                         "31536000",
                                         "253402300800",
                                         "1.",
                                         "NaN" };
    if (!below(4)) {
        mr_buf_text(out, PICK(edges));
        return;
    }
    mr_buf_text(out, below(5) ? "" : "-");
    add_digits(out, 1 + below(below(2) ? 4 : 21));
    if (!below(3)) {
        mr_buf_byte(out, '.');
        add_digits(out, 1 + below(below(2) ? 3 : 20));
    }
}

static void add_time(mr_buf *out, bool is_date)
{
    static const size_t years[] = { 0, 1, 1900, 1969, 2000, 2023, 2024, 2100, 9999 };
    static const char *const zones[] = {
        "", "", "Z", "Z", "z", "+01:00", "-09:30", "+18:00", "-18:01", "+01:60", "+01"
    };
    mr_buf_printf(out, "\"%04zu-%02zu-%02zu", PICK(years), below(14), below(2) ? below(33) : 27 + below(5));
    if (!is_date) {
        mr_buf_printf(out, "%c%02zu:%02zu:%02zu", "TT t"[below(4)], below(25), below(61), below(61));
        if (below(3)) {
            mr_buf_byte(out, '.');
            add_digits(out, below(below(4) ? 10 : 23));
        }
        mr_buf_text(out, PICK(zones));
    }
    mr_buf_byte(out, '"');
}

static void add_string(mr_buf *out)
{
    static const char *const rare[] = { "é",    "東",           "😀",  "\\n", "\\\"", "\\u00e9",
                                        "\xC3", "\xED\xA0\x80", "\t", "!",   "\x7F" };
    mr_buf_byte(out, '"');
    for (size_t count = below(below(4) ? 20 : 150); count--;)
        mr_buf_text(out, below(40) ? "a" : PICK(rare));
    mr_buf_byte(out, '"');
}

static void add_space(mr_buf *out)
{
    static const char *const spaces[] = { " ", " ", "  ", "\n", "/**/" };
    mr_buf_text(out, below(6) ? "" : PICK(spaces));
}

static void add_value(mr_buf *out, const mr_type *type);

static void add_list(mr_buf *out, const mr_type *type)
{
    static const char *const strangers[] = { "x", "ID", "", "schema", "\\u0069d", "É" };
    mr_buf_byte(out, type->kind == MR_ARRAY ? '[' : '{');
    for (size_t i = 0, count = below(6); i < count; i++) {
        const mr_field *field = type->field_count ? &type->fields[below(type->field_count)] : NULL;
        mr_buf_text(out, i ? "," : "");
        add_space(out);
        if (type->kind != MR_ARRAY)
            mr_buf_printf(out, "\"%s\"%s:", field && below(5) ? field->name : PICK(strangers), below(20) ? "" : " ");
        add_space(out);
        add_value(out, field ? field->type : type->element);
        add_space(out);
    }
    mr_buf_byte(out, type->kind == MR_ARRAY ? ']' : '}');
}

static void add_value(mr_buf *out, const mr_type *type)
{
    static const mr_type *const others[] = { &mr_type_void, &mr_type_boolean, &mr_type_int, &mr_type_string };
    type = below(8) ? type : PICK(others);
    if (type->kind >= MR_ARRAY)
        add_list(out, type);
    else if (type->kind <= MR_BOOLEAN)
        mr_buf_text(out, type->kind == MR_VOID ? "null" : below(2) ? "true" : "false");
    else if (mr_type_is_datetime(type) && below(4))
        add_time(out, type->kind == MR_DATE);
    else if (type->kind == MR_STRING)
        add_string(out);
    else
        add_number(out);
}

static const mr_type *any_type(mr_arena *arena, int depth)
{
    static const mr_type *const scalars[] = { &mr_type_boolean,   &mr_type_tinyint,   &mr_type_smallint,
                                              &mr_type_int,       &mr_type_bigint,    &mr_type_float,
                                              &mr_type_double,    &mr_type_string,    &mr_type_date,
                                              &mr_type_timestamp, &mr_type_timestamp, &mr_type_timestamp_ntz,
                                              &mr_type_variant };
    static const char *const names[] = {
        "id", "aid", "and", "é", "thirteen_long", "fourteen_bytes", "a_rather_long_name"
    };
    size_t choice = depth ? below(depth < 3 ? 16 : 13) : 15, precision = 1 + below(38);
    if (choice < 11)
        return PICK(scalars);
    if (choice < 13)
        return mr_type_decimal(arena, (int)precision, (int)below(precision + 1) >> below(3));
    if (choice < 15)
        return choice == 13 ? mr_type_array(arena, any_type(arena, depth + 1))
                            : mr_type_map(arena, &mr_type_string, any_type(arena, depth + 1));
    uint32_t count = 1 + below(3);
    mr_field *fields = MR_ARENA_ARRAY(arena, mr_field, count);
    for (uint32_t i = 0; i < count; i++)
        fields[i] = (mr_field){ PICK(names), any_type(arena, depth + 1) };
    return mr_type_struct(arena, fields, count);
}

/* The copy has its exact size, so that the sanitizer sees a read past its end. */
static mr_bytes any_text(const mr_type *type, mr_arena *arena)
{
    static const char strays[] = "\"\\,:{}[]0-.e/ \x80";
    mr_buf text = { .arena = arena };
    add_list(&text, type);
    if (!below(8))
        text.data[below(text.size)] = PICK(strays);
    text.size -= below(8) ? 0 : below(text.size);
    return (mr_bytes){ mr_arena_copy(arena, text.data, text.size), text.size };
}

static mr_json_options any_options(void)
{
    static const int64_t units[] = { 0, 0, 1, 1000, 1000000, MR_UNIT_NANOSECONDS };
    static const char *const zones[] = { "UTC", "Europe/Paris", "-09:30", "?" };
    return (mr_json_options){ .strict = below(3),
                              .write_nulls = below(2),
                              .timestamp_unit_us = PICK(units),
                              .zone = mr_zone_find(mr_bytes_of(PICK(zones))),
                              .allow = below(2) ? MR_JSON_ALLOW_COMMENTS : below(128) };
}

START_TEST(plain_values_are_read_as_tokens_are)
{
    mr_arena arena = { 0 };
    for (int i = 0; i < 30000; i++, mr_arena_reset(&arena)) {
        const mr_type *type = any_type(&arena, 0);
        mr_json_options options = any_options();
        mr_bytes text = any_text(type, &arena);
        REQUIRE(plain_values_agree(type, &options, text, &arena), "%.*s as %s", (int)text.size, text.data,
                mr_type_sql(&arena, type));
    }
    mr_arena_free(&arena);
}
END_TEST

/* A value that stands alone is written the general way, and one in an array the quick way. */
START_TEST(items_are_written_as_lone_values_are)
{
    mr_arena arena = { 0 };
    for (int i = 0; i < 20000; i++, mr_arena_reset(&arena)) {
        const mr_type *type = mr_type_array(&arena, any_type(&arena, 2));
        mr_json_options options = any_options();
        mr_value list;
        if (!mr_json_decode(mr_json_decoder_create(&arena, type, &options), any_text(type, &arena), &arena, &list,
                            &(mr_error){ 0 }) ||
            list.null)
            continue;
        mr_buf text = { .arena = &arena }, expected = { .arena = &arena };
        mr_json_encode(mr_json_encoder_create(&arena, type, &options), &list, &text);
        mr_buf_byte(&expected, '[');
        for (size_t j = 0; j < list.list.count; j++) {
            mr_buf_text(&expected, j ? "," : "");
            mr_json_encode(mr_json_encoder_create(&arena, type->element, &options), &list.list.items[j], &expected);
        }
        mr_buf_byte(&expected, ']');
        REQUIRE(strcmp(mr_buf_string(&text), mr_buf_string(&expected)) == 0, "%s, not %s", text.data, expected.data);
    }
    mr_arena_free(&arena);
}
END_TEST

START_TEST(every_field_of_a_wide_row_is_found_in_any_order_and_case)
{
    enum { COUNT = 300 };
    mr_arena arena = { 0 };
    mr_field fields[COUNT];
    mr_buf text = { .arena = &arena };
    for (int i = 0; i < COUNT; i++)
        fields[i] = (mr_field){ mr_arena_format(&arena, "%.*s%dx", i % 19, "abcdefghijklmnopqrs", i), &mr_type_int };
    for (int i = 0; i < COUNT; i++) {
        int index = i * 7 % COUNT;
        mr_buf_printf(&text, "%c\"other%dx\":-1,\"%s\":%d", i ? ',' : '{', i, fields[index].name, index);
        if (i % 3 == 0)
            *(char *)memrchr(text.data, 'x', text.size) = 'X';
    }
    mr_buf_byte(&text, '}');
    const mr_type *type = mr_type_struct(&arena, fields, COUNT);
    mr_value row;
    ck_assert(mr_json_decode(mr_json_decoder_create(&arena, type, &(mr_json_options){ .strict = true }),
                             mr_buf_bytes(&text), &arena, &row, &(mr_error){ 0 }));
    for (int i = 0; i < COUNT; i++)
        REQUIRE(!row.list.items[i].null && row.list.items[i].integer == i, "%s", fields[i].name);
    mr_arena_free(&arena);
}
END_TEST

START_TEST(plain_text_ends_at_the_first_special_byte)
{
    for (size_t size = 1; size < 170; size++) {
        char *text = memset(mr_malloc(size), 'a', size);
        REQUIRE(mr_json_skip_plain(text, text + size) == text + size, "all of %zu bytes", size);
        for (size_t at = 0; at < size; at++) {
            for (int byte = (int)below(8); byte < 256; byte += 8) {
                text[at] = (char)byte;
                bool is_special = byte < ' ' || byte > 0x7F || byte == '"' || byte == '\\';
                REQUIRE(mr_json_skip_plain(text, text + size) == text + (is_special ? at : size), "%d at %zu of %zu",
                        byte, at, size);
            }
            text[at] = 'a';
        }
        free(text);
    }
}
END_TEST

START_TEST(characters_are_what_utf8proc_takes)
{
    static const uint8_t tails[] = { 0x7F, 0x80, 0xBF, 0xC0 };
    for (unsigned i = 0x8000 * 16; i < 0x10000 * 16; i++) {
        const uint8_t bytes[] = { i >> 12, i >> 4, tails[i >> 2 & 3], tails[i & 3] };
        ptrdiff_t size = i % 16 == 10 ? 1 + (ptrdiff_t)below(4) : 4;
        ptrdiff_t expected = utf8proc_iterate(bytes, size, &(int32_t){ 0 });
        REQUIRE(mr_json_character_size((const char *)bytes, (const char *)bytes + size) == (size_t)MR_MAX(expected, 0),
                "%x", i);
    }
}
END_TEST

START_TEST(numerals_agree_with_libc)
{
    char text[MR_NUMERAL_ROOM], expected[MR_NUMERAL_ROOM];
    for (int i = 0; i < 50000; i++) {
        int64_t number = i < 57 ? (int64_t)mr_powers_of_ten[i / 3] + i % 3 - 1 : (int64_t)any_word() >> below(64);
        number = i == 57 ? INT64_MIN : number;
        *mr_put_integer(text, number) = '\0';
        int size = snprintf(expected, sizeof expected, "%" PRId64, number);
        REQUIRE(strcmp(text, expected) == 0, "%s, not %s", text, expected);
        uint64_t back = 0;
        const char *end = mr_read_digits(text + (number < 0), text + size + i % 2, &back);
        REQUIRE(end == text + size && (number < 0 ? -back : back) == (uint64_t)number, "%s read back", text);

        /* A decimal of up to 15 digits is the shortest for its double. */
        double real = (double)(number % 1000000000000000) / (double)mr_powers_of_ten[below(16)];
        real = i % 4 ? real : nextafter(real, 1);
        *mr_put_real(text, real, false) = '\0';
        REQUIRE(strtod(text, NULL) == real, "%s for %.17g", text, real);
        mr_bytes digits = { text, strcspn(text, "E") };
        uint64_t written = 0;
        mr_read_digits(mr_read_digits(text + (real < 0), text + digits.size, &written) + 1, text + digits.size,
                       &written);
        uint64_t shortest = (uint64_t)llabs(mr_real_shortest(real, false).digits);
        while (written > shortest && written % 10 == 0 && memcmp(text + digits.size - 2, ".0", 2) == 0)
            written /= 10;
        REQUIRE(written == shortest, "%s is not the shortest", text);
    }
}
END_TEST

/* There are more schemas than are kept, and each gives the same bytes another scale. */
START_TEST(each_envelope_is_read_with_its_own_schema)
{
    mr_arena arena = { 0 };
    const mr_type *type = mr_type_struct(&arena, &(mr_field){ "a", &mr_type_double }, 1);
    mr_connect_schemas *schemas =
        mr_connect_schemas_create(&arena, mr_json_decoder_create(&arena, type, &(mr_json_options){ .strict = true }));
    int known_count = 0;
    for (int i = 0; i < 400; i++) {
        mr_arena scratch = { 0 };
        size_t scale = below(100);
        const char *text = mr_arena_format(&scratch,
                                           "{\"schema\":{\"fields\":[{\"field\":\"a\",\"name\":"
                                           "\"org.apache.kafka.connect.data.Decimal\",\"parameters\":{\"scale\":\"%"
                                           "zu\"}}]},\"payload\":{\"a\":\"Bw==\"}}",
                                           scale);
        mr_connect_envelope envelope;
        mr_value row;
        ck_assert(mr_connect_schemas_find(schemas, mr_bytes_of(text), &scratch, &envelope));
        known_count += envelope.decoder != NULL;
        ck_assert(mr_json_decode(mr_connect_schemas_decoder(schemas, &envelope, &scratch), envelope.payload, &scratch,
                                 &row, &(mr_error){ 0 }));
        ck_assert(row.list.items[0].real == strtod(mr_arena_format(&scratch, "7e-%zu", scale), NULL));
        ck_assert(!mr_connect_schemas_find(schemas, (mr_bytes){ text, below(strlen(text)) }, &scratch, &envelope));
        mr_arena_free(&scratch);
    }
    ck_assert_int_gt(known_count, 100);
    mr_arena_free(&arena);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, plain_values_are_read_as_tokens_are);
    tcase_add_test(tests, items_are_written_as_lone_values_are);
    tcase_add_test(tests, every_field_of_a_wide_row_is_found_in_any_order_and_case);
    tcase_add_test(tests, plain_text_ends_at_the_first_special_byte);
    tcase_add_test(tests, characters_are_what_utf8proc_takes);
    tcase_add_test(tests, numerals_agree_with_libc);
    tcase_add_test(tests, each_envelope_is_read_with_its_own_schema);
}
