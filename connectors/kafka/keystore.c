#include "connectors/kafka/keystore.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/sha.h>
#include <utf8proc.h>

#include "base/file.h"
#include "connectors/kafka/native/wire.h"

enum { STORE_BYTES_MAX = 16 << 20, JKS_KEY_ENTRY = 1, JKS_CERTIFICATE_ENTRY = 2 };

static const char jks_start[] = "\xFE\xED\xFE\xED\0\0\0\2";
static const char damaged[] = "It is damaged, or is not in the JKS, PKCS#12 or PEM format.";
static const char wrong_password[] = "The password does not open it.";

/* The readers below fill this in, and return why they could not, or NULL. */
typedef struct {
    const mr_keystore *store;
    mr_arena *arena;
    BIO *certificates;
    EVP_PKEY *key;
} contents;

static mr_bytes take_short_bytes(mr_wire *from)
{
    return mr_wire_take(from, (uint16_t)mr_wire_int16(from));
}

static mr_bytes take_long_bytes(mr_wire *from)
{
    return mr_wire_take(from, (uint32_t)mr_wire_int32(from));
}

static void append_unit(mr_buf *out, int32_t unit)
{
    mr_buf_byte(out, (char)(unit >> 8));
    mr_buf_byte(out, (char)unit);
}

/* SHA-1 of the password in big-endian UTF-16, followed by the data. */
static void hash_with_password(const contents *in, const unsigned char *data, size_t size, unsigned char *digest)
{
    mr_buf text = { .arena = in->arena };
    const utf8proc_uint8_t *at = (const utf8proc_uint8_t *)in->store->key_password;
    utf8proc_int32_t point;
    for (utf8proc_ssize_t step; *at && (step = utf8proc_iterate(at, -1, &point)) > 0; at += step) {
        if (point > 0xFFFF)
            append_unit(&text, 0xD800 + ((point - 0x10000) >> 10));
        append_unit(&text, point > 0xFFFF ? 0xDC00 + (point & 0x3FF) : point);
    }
    mr_buf_append(&text, data, size);
    SHA1((const unsigned char *)text.data, text.size, digest);
}

/* JKS keeps a salt, the key masked by a chain of hashes that starts from the salt, and a hash of the key. */
static const char *unmask_jks_key(contents *in, const unsigned char *sealed, size_t sealed_size)
{
    if (sealed_size <= 2 * SHA_DIGEST_LENGTH)
        return damaged;
    size_t size = sealed_size - 2 * SHA_DIGEST_LENGTH;
    unsigned char *plain = mr_arena_copy(in->arena, sealed + SHA_DIGEST_LENGTH, size), digest[SHA_DIGEST_LENGTH];
    memcpy(digest, sealed, sizeof digest);
    for (size_t i = 0; i < size; i++) {
        if (i % sizeof digest == 0)
            hash_with_password(in, digest, sizeof digest, digest);
        plain[i] ^= digest[i % sizeof digest];
    }
    hash_with_password(in, plain, size, digest);
    if (memcmp(digest, sealed + sealed_size - sizeof digest, sizeof digest) != 0)
        return wrong_password;
    in->key = d2i_AutoPrivateKey(NULL, (const unsigned char **)&plain, (long)size);
    return in->key ? NULL : damaged;
}

static const char *read_jks_key(contents *in, mr_bytes der)
{
    X509_SIG *envelope = d2i_X509_SIG(NULL, (const unsigned char **)&der.data, (long)der.size);
    if (!envelope)
        return damaged;
    const ASN1_OCTET_STRING *sealed;
    X509_SIG_get0(envelope, NULL, &sealed);
    const char *problem = unmask_jks_key(in, ASN1_STRING_get0_data(sealed), (size_t)ASN1_STRING_length(sealed));
    X509_SIG_free(envelope);
    return problem;
}

static const char *read_jks(contents *in, mr_bytes file)
{
    mr_wire from = { file };
    mr_wire_take(&from, sizeof jks_start - 1);
    for (uint32_t entries = (uint32_t)mr_wire_int32(&from); entries > 0 && !in->key; entries--) {
        uint32_t kind = (uint32_t)mr_wire_int32(&from);
        take_short_bytes(&from); /* The alias. */
        mr_wire_take(&from, 8);  /* The date. */
        if (kind != JKS_KEY_ENTRY && kind != JKS_CERTIFICATE_ENTRY)
            return damaged;
        bool has_key = kind == JKS_KEY_ENTRY, wanted = has_key || !in->store->key_password;
        mr_bytes key = has_key ? take_long_bytes(&from) : (mr_bytes){ 0 };
        for (uint32_t chain = has_key ? (uint32_t)mr_wire_int32(&from) : 1; chain > 0 && !from.is_bad; chain--) {
            take_short_bytes(&from); /* "X.509" */
            mr_bytes der = take_long_bytes(&from);
            if (wanted)
                PEM_write_bio(in->certificates, PEM_STRING_X509, "", (const unsigned char *)der.data, (long)der.size);
        }
        const char *problem = has_key && in->store->key_password ? read_jks_key(in, key) : NULL;
        if (problem || from.is_bad)
            return from.is_bad ? damaged : problem;
    }
    return from.is_bad ? damaged : NULL;
}

static const char *read_pkcs12(contents *in, mr_bytes file)
{
    PKCS12 *bundle = d2i_PKCS12(NULL, (const unsigned char **)&file.data, (long)file.size);
    if (!bundle)
        return damaged;
    X509 *own = NULL;
    STACK_OF(X509) *others = NULL;
    const char *problem = NULL;
    if (!PKCS12_parse(bundle, in->store->password, &in->key, &own, &others))
        problem = ERR_GET_REASON(ERR_peek_last_error()) == PKCS12_R_MAC_VERIFY_FAILURE
                      ? wrong_password
                      : "OpenSSL cannot decrypt it. Export it again with a current keytool, or as PEM.";
    if (own)
        PEM_write_bio_X509(in->certificates, own);
    for (int i = 0; i < sk_X509_num(others); i++)
        PEM_write_bio_X509(in->certificates, sk_X509_value(others, i));
    X509_free(own);
    sk_X509_pop_free(others, X509_free);
    PKCS12_free(bundle);
    return problem;
}

static const char *read_pem(contents *in, mr_bytes file)
{
    BIO *text = BIO_new_mem_buf(file.data, (int)file.size);
    for (X509 *certificate; (certificate = PEM_read_bio_X509(text, NULL, NULL, "")); X509_free(certificate))
        PEM_write_bio_X509(in->certificates, certificate);
    BIO_reset(text);
    if (in->store->key_password)
        in->key = PEM_read_bio_PrivateKey(text, NULL, NULL, (void *)in->store->key_password);
    BIO_free(text);
    return in->store->key_password && !in->key && strstr(file.data, "ENCRYPTED") ? wrong_password : NULL;
}

static const char *text_of(BIO *memory, mr_arena *arena)
{
    char *data;
    long size = BIO_get_mem_data(memory, &data);
    return mr_arena_string(arena, (mr_bytes){ data, (size_t)size });
}

static const char *convert(mr_keystore *store, mr_bytes file, mr_arena *arena)
{
    contents in = { store, arena, BIO_new(BIO_s_mem()), NULL };
    bool is_jks = file.size >= sizeof jks_start && memcmp(file.data, jks_start, sizeof jks_start - 1) == 0;
    const char *problem = is_jks                             ? read_jks(&in, file)
                          : strstr(file.data, "-----BEGIN ") ? read_pem(&in, file)
                                                             : read_pkcs12(&in, file);
    store->certificates_pem = text_of(in.certificates, arena);
    BIO *key = BIO_new(BIO_s_mem());
    if (in.key)
        PEM_write_bio_PrivateKey(key, in.key, NULL, NULL, 0, NULL, NULL);
    store->key_pem = text_of(key, arena);
    BIO_free(key);
    BIO_free(in.certificates);
    EVP_PKEY_free(in.key);
    ERR_clear_error();
    if (!problem && !*store->certificates_pem)
        return "It holds no certificate.";
    return !problem && store->key_password && !*store->key_pem ? "It holds no private key." : problem;
}

bool mr_keystore_read(mr_keystore *store, mr_arena *arena, mr_error *err)
{
    mr_buf file = { .arena = arena };
    if (!mr_file_read(store->location->value, STORE_BYTES_MAX, &file, err)) {
        err->where = store->location->value_at;
        return false;
    }
    mr_buf_string(&file);
    const char *problem = convert(store, mr_buf_bytes(&file), arena);
    if (!problem)
        return true;
    mr_error_set(err, MR_FAULT_EXTERNAL, store->location->value_at, "cannot use %s store \"%s\"",
                 store->key_password ? "key" : "trust", store->location->value);
    return mr_error_cause(err, "%s", problem);
}
