#include "base/encoding.h"

#include <ctype.h>

static const char base64_digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void mr_base64_encode(mr_buf *out, mr_bytes data)
{
    for (size_t i = 0; i < data.size; i += 3) {
        unsigned char group[3] = { 0 };
        size_t size = MR_MIN(data.size - i, 3);
        memcpy(group, data.data + i, size);
        uint32_t bits = (uint32_t)group[0] << 16 | (uint32_t)group[1] << 8 | group[2];
        char *text = mr_buf_reserve(out, 4);
        for (size_t j = 0; j < 4; j++)
            text[j] = j <= size ? base64_digits[bits >> (18 - 6 * j) & 63] : '=';
        out->size += 4;
    }
}

static int base64_value(char digit)
{
    if (digit >= 'A' && digit <= 'Z')
        return digit - 'A';
    if (digit >= 'a' && digit <= 'z')
        return digit - 'a' + 26;
    if (digit >= '0' && digit <= '9')
        return digit - '0' + 52;
    return digit == '+' ? 62 : digit == '/' ? 63 : -1;
}

bool mr_base64_decode(mr_buf *out, mr_bytes text)
{
    uint32_t bits = 0;
    size_t digits = 0, padding = 0;
    for (size_t i = 0; i < text.size; i++) {
        int value = base64_value(text.data[i]);
        if (value >= 0 && !padding) {
            bits = bits << 6 | (uint32_t)value;
            if (digits++ % 4)
                mr_buf_byte(out, (char)(bits >> (6 * digits % 8)));
        } else if (text.data[i] == '=') {
            padding++;
        } else if (!isspace((unsigned char)text.data[i])) {
            return false;
        }
    }
    return digits % 4 != 1 && (!padding || padding == (4 - digits % 4) % 4);
}

void mr_base64_make_url_safe(char *text)
{
    for (; *text && *text != '='; text++)
        *text = (char)(*text == '+' ? '-' : *text == '/' ? '_' : *text);
    *text = '\0';
}

mr_bytes mr_hex_encode(mr_arena *arena, mr_bytes data, const char *digits)
{
    char *text = mr_arena_alloc(arena, 2 * data.size + 1);
    for (size_t i = 0; i < data.size; i++) {
        text[2 * i] = digits[(unsigned char)data.data[i] >> 4];
        text[2 * i + 1] = digits[data.data[i] & 15];
    }
    text[2 * data.size] = '\0';
    return (mr_bytes){ text, 2 * data.size };
}

mr_bytes mr_uuid_format(mr_arena *arena, const void *uuid)
{
    enum { TEXT_BYTES = 2 * MR_UUID_BYTES + 4 };
    const uint8_t *bytes = uuid;
    char *text = mr_arena_alloc(arena, TEXT_BYTES + 1), *at = text;
    for (int i = 0; i < MR_UUID_BYTES; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10)
            *at++ = '-';
        *at++ = MR_HEX_SMALL[bytes[i] >> 4];
        *at++ = MR_HEX_SMALL[bytes[i] & 15];
    }
    *at = '\0';
    return (mr_bytes){ text, TEXT_BYTES };
}
