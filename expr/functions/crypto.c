/* expr/functions/crypto.c: checksums, digests and AES. No error here quotes an argument, since it may be a key. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/md5.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <zlib.h>

#include "base/encoding.h"
#include "expr/eval.h"
#include "expr/text/prepared.h"
#include "expr/text/utf8.h"

#define CRYPTO_ERROR "INVALID_PARAMETER_VALUE.AES_CRYPTO_ERROR"

static const unsigned char *bytes_of(mr_bytes data)
{
    return (const unsigned char *)(data.size ? data.data : "");
}

/* OpenSSL's newer calls allocate and lock for each digest. These do neither. */
#define DIGEST_FUNCTION(name, context_type, algorithm)                                                                 \
    static bool name(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)                          \
    {                                                                                                                  \
        context_type context;                                                                                          \
        unsigned char digest[algorithm##_DIGEST_SIZE];                                                                 \
        algorithm##_Init(&context);                                                                                    \
        algorithm##_Update(&context, bytes_of(args[0].bytes), args[0].bytes.size);                                     \
        algorithm##_Final(digest, &context);                                                                           \
        mr_bytes raw = { (const char *)digest, sizeof digest };                                                        \
        return mr_give(out, MR_TEXT(mr_hex_encode(eval->arena, raw, MR_HEX_SMALL)));                                   \
    }

enum {
    MD5_DIGEST_SIZE = 16,
    SHA1_DIGEST_SIZE = 20,
    SHA224_DIGEST_SIZE = 28,
    SHA256_DIGEST_SIZE = 32,
    SHA384_DIGEST_SIZE = 48,
    SHA512_DIGEST_SIZE = 64,
};

DIGEST_FUNCTION(md5, MD5_CTX, MD5)
DIGEST_FUNCTION(sha1, SHA_CTX, SHA1)
DIGEST_FUNCTION(sha224, SHA256_CTX, SHA224)
DIGEST_FUNCTION(sha256, SHA256_CTX, SHA256)
DIGEST_FUNCTION(sha384, SHA512_CTX, SHA384)
DIGEST_FUNCTION(sha512, SHA512_CTX, SHA512)

static bool sha2(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    int64_t bits = args[1].integer;
    mr_call_fn *digest = bits == 0 || bits == 256 ? sha256
                         : bits == 224            ? sha224
                         : bits == 384            ? sha384
                         : bits == 512            ? sha512
                                                  : NULL;
    return digest ? digest(expr, eval, args, out) : mr_give(out, MR_NULL);
}

static bool checksum(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return mr_give(out, MR_INTEGER((int64_t)crc32_z(0, bytes_of(args[0].bytes), args[0].bytes.size)));
}

static const void *find_digest(mr_arena *arena, mr_bytes name, mr_error *err)
{
    static const struct {
        const char *names;
        const EVP_MD *(*get)(void);
    } digests[] = {
        { "SHA-256|SHA256", EVP_sha256 }, { "SHA-224|SHA224", EVP_sha224 }, { "SHA-384|SHA384", EVP_sha384 },
        { "SHA-512|SHA512", EVP_sha512 }, { "SHA-1|SHA1", EVP_sha1 },       { "MD5", EVP_md5 },
    };
    for (size_t i = 0; i < MR_COUNT(digests); i++)
        if (mr_bytes_among(name, digests[i].names))
            return digests[i].get();
    mr_error_raise(err, MR_FAULT_USAGE, MR_NO_SPAN, "INVALID_PARAMETER_VALUE",
                   "the algorithm of \"hmac\" must be SHA-224, SHA-256, SHA-384, SHA-512, SHA-1 or MD5");
    return NULL;
}

static bool hmac(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    const EVP_MD *digest = mr_prepared(expr, eval, args[2].bytes, find_digest);
    if (!digest)
        return false;
    unsigned char *code = mr_arena_alloc(eval->arena, EVP_MAX_MD_SIZE);
    unsigned size;
    if (HMAC(digest, bytes_of(args[0].bytes), (int)args[0].bytes.size, bytes_of(args[1].bytes), args[1].bytes.size,
             code, &size))
        return mr_give(out, MR_TEXT((mr_bytes){ (const char *)code, size }));
    ERR_clear_error();
    return mr_eval_fail(eval, expr, "INVALID_PARAMETER_VALUE", "OpenSSL does not allow this algorithm for \"hmac\"");
}

static bool bind_hmac(mr_binder *binder, mr_expr *call)
{
    if (call->arg_count == 2)
        mr_append_argument(binder, call, &mr_type_string, MR_TEXT(MR_BYTES("SHA-256")));
    return mr_prepare_constant(binder, call, 2, find_digest);
}

enum { BLOCK_SIZE = 16 };

/* A sealed message is the initialisation vector, the cipher text and the tag. */
typedef struct {
    const char *name, *paddings;
    size_t vector_size, tag_size;
    const EVP_CIPHER *(*by_key_size[3])(void);
} aes_mode;

static const aes_mode modes[] = {
    { "GCM", "DEFAULT|NONE", 12, 16, { EVP_aes_128_gcm, EVP_aes_192_gcm, EVP_aes_256_gcm } },
    { "CBC", "DEFAULT|PKCS", 16, 0, { EVP_aes_128_cbc, EVP_aes_192_cbc, EVP_aes_256_cbc } },
    { "ECB", "DEFAULT|PKCS", 0, 0, { EVP_aes_128_ecb, EVP_aes_192_ecb, EVP_aes_256_ecb } },
};

typedef struct {
    const aes_mode *mode;
    mr_bytes key, vector, associated, input;
    unsigned char tag[BLOCK_SIZE];
} aes_job;

static bool begin_job(const mr_expr *expr, mr_eval *eval, const mr_value *args, aes_job *job)
{
    *job = (aes_job){ .input = args[0].bytes, .key = args[1].bytes, .associated = args[expr->arg_count - 1].bytes };
    if (job->key.size != 16 && job->key.size != 24 && job->key.size != 32)
        return mr_eval_fail(eval, expr, "INVALID_PARAMETER_VALUE.AES_KEY_LENGTH",
                            "an AES key must have 16, 24 or 32 bytes, but this one has %zu", job->key.size);
    for (size_t i = 0; i < MR_COUNT(modes); i++)
        if (mr_bytes_among(args[2].bytes, modes[i].name) && mr_bytes_among(args[3].bytes, modes[i].paddings))
            job->mode = &modes[i];
    if (!job->mode)
        return mr_eval_fail(eval, expr, "UNSUPPORTED_FEATURE.AES_MODE",
                            "the AES mode must be GCM with padding NONE, or CBC or ECB with padding PKCS");
    if (job->associated.size && !job->mode->tag_size)
        return mr_eval_fail(eval, expr, "UNSUPPORTED_FEATURE.AES_MODE_AAD", "only AES mode GCM takes associated data");
    return mr_eval_admit(eval, expr, job->input.size + 2 * (size_t)BLOCK_SIZE, 0);
}

static bool run_job(aes_job *job, bool encrypts, mr_buf *out)
{
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    unsigned char *room = (unsigned char *)mr_buf_reserve(out, job->input.size + BLOCK_SIZE);
    int tag_size = (int)job->mode->tag_size, size = 0, last_size = 0;
    bool done = context &&
                EVP_CipherInit_ex(context, job->mode->by_key_size[job->key.size / 8 - 2](), NULL, bytes_of(job->key),
                                  bytes_of(job->vector), encrypts) &&
                (!job->associated.size ||
                 EVP_CipherUpdate(context, NULL, &size, bytes_of(job->associated), (int)job->associated.size)) &&
                EVP_CipherUpdate(context, room, &size, bytes_of(job->input), (int)job->input.size) &&
                (encrypts || !tag_size || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, tag_size, job->tag)) &&
                EVP_CipherFinal_ex(context, room + size, &last_size) &&
                (!encrypts || !tag_size || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, tag_size, job->tag));
    EVP_CIPHER_CTX_free(context);
    if (!done)
        ERR_clear_error();
    out->size += size + last_size;
    return done;
}

static bool aes_encrypt(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    aes_job job;
    if (!begin_job(expr, eval, args, &job))
        return false;
    size_t vector_size = job.mode->vector_size;
    mr_bytes given = args[4].bytes;
    if (given.size && given.size != vector_size)
        return mr_eval_fail(eval, expr,
                            vector_size ? "INVALID_PARAMETER_VALUE.AES_IV_LENGTH" : "UNSUPPORTED_FEATURE.AES_MODE_IV",
                            "AES mode %s takes an initialisation vector of %zu bytes, but this one has %zu",
                            job.mode->name, vector_size, given.size);
    unsigned char random[BLOCK_SIZE];
    job.vector = given.size ? given : (mr_bytes){ (const char *)random, vector_size };
    if (!given.size && vector_size && RAND_bytes(random, (int)vector_size) != 1)
        return mr_eval_fail(eval, expr, CRYPTO_ERROR, "could not get random bytes from OpenSSL");
    mr_buf sealed = { .arena = eval->arena };
    mr_buf_append(&sealed, job.vector.data, job.vector.size);
    if (!run_job(&job, true, &sealed))
        return mr_eval_fail(eval, expr, CRYPTO_ERROR, "OpenSSL could not encrypt with AES mode %s", job.mode->name);
    mr_buf_append(&sealed, job.tag, job.mode->tag_size);
    return mr_give(out, MR_TEXT(mr_buf_bytes(&sealed)));
}

static bool aes_decrypt(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    aes_job job;
    if (!begin_job(expr, eval, args, &job))
        return false;
    mr_bytes sealed = job.input;
    mr_buf plain = { .arena = eval->arena };
    if (sealed.size >= job.mode->vector_size + job.mode->tag_size) {
        size_t tag_start = sealed.size - job.mode->tag_size;
        job.vector = mr_bytes_slice(sealed, 0, job.mode->vector_size);
        job.input = mr_bytes_slice(sealed, job.vector.size, tag_start);
        mr_copy(job.tag, mr_bytes_from(sealed, tag_start).data, job.mode->tag_size);
        if ((!job.input.size && !job.mode->tag_size) || run_job(&job, false, &plain))
            return mr_give(out, MR_TEXT(mr_buf_bytes(&plain)));
    }
    mr_eval_fail(eval, expr, CRYPTO_ERROR, "cannot decrypt a value with AES mode %s", job.mode->name);
    return mr_error_cause(eval->error, "The key, the mode or the associated data is wrong, or the value is damaged.");
}

static bool try_aes_decrypt(const mr_expr *expr, mr_eval *eval, const mr_value *args, mr_value *out)
{
    return aes_decrypt(expr, eval, args, out) ||
           (strcmp(eval->error->code, MR_LIMIT_EXCEEDED) != 0 && mr_give(out, MR_NULL));
}

static bool bind_aes(mr_binder *binder, mr_expr *call)
{
    static const char *const defaults[] = { [2] = "GCM", "DEFAULT", "", "" };
    while (call->function->params[call->arg_count] != MR_P_END)
        mr_append_argument(binder, call, &mr_type_string, MR_TEXT(mr_bytes_of(defaults[call->arg_count])));
    return true;
}

static const mr_function functions[] = {
    { .name = "crc32",
      .params = MR_PARAMS(MR_P_BINARY),
      .result = &mr_type_bigint,
      .call = checksum,
      .usage = "crc32(data)",
      .summary = "The CRC-32 checksum.",
      .example = { "crc32('millrace')", "3896333035" } },
    { .name = "md5",
      .params = MR_PARAMS(MR_P_BINARY),
      .result = &mr_type_string,
      .call = md5,
      .usage = "md5(data)",
      .summary = "The MD5 digest, in hexadecimal.",
      .example = { "left(md5('millrace'), 8)", "78bce37d" } },
    { .name = "sha1",
      .aliases = MR_ALIASES("sha"),
      .params = MR_PARAMS(MR_P_BINARY),
      .result = &mr_type_string,
      .call = sha1,
      .usage = "sha1(data)",
      .summary = "The SHA-1 digest, in hexadecimal.",
      .example = { "left(sha1('millrace'), 8)", "bb8585af" } },
    { .name = "sha2",
      .params = MR_PARAMS(MR_P_BINARY, MR_P_INT),
      .result = &mr_type_string,
      .call = sha2,
      .usage = "sha2(data, bits)",
      .summary =
          "The SHA-2 digest of 224, 256, 384 or 512 bits, in hexadecimal. 0 means 256, and any other gives null.",
      .example = { "left(sha2('millrace', 256), 8)", "590c910f" } },
    { .name = "hmac",
      .params = MR_PARAMS(MR_P_BINARY, MR_P_BINARY, MR_P_STRING),
      .optional = 1,
      .result = &mr_type_binary,
      .call = hmac,
      .bind = bind_hmac,
      .usage = "hmac(key, data[, algorithm])",
      .summary = "A keyed digest, as binary. The algorithm is 'SHA-256' by default, or 'SHA-224', 'SHA-384', "
                 "'SHA-512', 'SHA-1' or 'MD5'.",
      .example = { "left(hex(hmac('Jefe', 'what do ya want for nothing?')), 8)", "5BDCC146" } },
    { .name = "aes_encrypt",
      .params = MR_PARAMS(MR_P_BINARY, MR_P_BINARY, MR_P_STRING, MR_P_STRING, MR_P_BINARY, MR_P_BINARY),
      .optional = 4,
      .result = &mr_type_binary,
      .call = aes_encrypt,
      .bind = bind_aes,
      .flags = MR_FN_VOLATILE,
      .usage = "aes_encrypt(data, key[, mode[, padding[, iv[, aad]]]])",
      .summary = "Encrypts with a key of 16, 24 or 32 bytes, in mode 'GCM' (the default), 'CBC' or 'ECB'. The "
                 "initialisation vector is random unless it is given.",
      .example = { "length(aes_encrypt('card', '0123456789abcdef'))", "32" } },
    { .name = "aes_decrypt",
      .params = MR_PARAMS(MR_P_BINARY, MR_P_BINARY, MR_P_STRING, MR_P_STRING, MR_P_BINARY),
      .optional = 3,
      .result = &mr_type_binary,
      .call = aes_decrypt,
      .bind = bind_aes,
      .usage = "aes_decrypt(data, key[, mode[, padding[, aad]]])",
      .summary = "Undoes `aes_encrypt`.",
      .example = { "aes_decrypt(aes_encrypt('card', '0123456789abcdef'), '0123456789abcdef')", "card" } },
    { .name = "try_aes_decrypt",
      .params = MR_PARAMS(MR_P_BINARY, MR_P_BINARY, MR_P_STRING, MR_P_STRING, MR_P_BINARY),
      .optional = 3,
      .result = &mr_type_binary,
      .call = try_aes_decrypt,
      .bind = bind_aes,
      .usage = "try_aes_decrypt(data, key[, mode[, padding[, aad]]])",
      .summary = "As `aes_decrypt`, but null if it fails.",
      .example = { "try_aes_decrypt('junk', '0123456789abcdef') IS NULL", "true" } },
};

const mr_function_family mr_crypto_functions = { "Hashes and ciphers", functions, MR_COUNT(functions) };
