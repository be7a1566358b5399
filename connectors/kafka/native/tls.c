/* TLS for the native client: the trusted authorities, the client's certificate, and the check of the broker's name. */
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>

#include "connectors/kafka/native/network.h"

enum { READ_AHEAD_BYTES = 64 << 10 };

static bool trust_pem(SSL_CTX *context, const char *pem)
{
    BIO *text = BIO_new_mem_buf(pem, -1);
    int count = 0;
    for (X509 *certificate; (certificate = PEM_read_bio_X509(text, NULL, NULL, "")); X509_free(certificate))
        count += X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate);
    BIO_free(text);
    return count;
}

static bool trust(SSL_CTX *context, const mr_kafka_settings *settings)
{
    const char *path = strcmp(settings->authority_path, "probe") == 0 ? "" : settings->authority_path;
    struct stat status;
    if (*settings->authority_pem && !trust_pem(context, settings->authority_pem))
        return false;
    if (!*path)
        return *settings->authority_pem || SSL_CTX_set_default_verify_paths(context);
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode) ? SSL_CTX_load_verify_dir(context, path)
                                                               : SSL_CTX_load_verify_file(context, path);
}

static BIO *open_pem(const char *pem, const char *path)
{
    return *pem ? BIO_new_mem_buf(pem, -1) : BIO_new_file(path, "r");
}

static bool use_certificates(SSL_CTX *context, const mr_kafka_settings *settings)
{
    if (!*settings->certificate_pem && !*settings->certificate_path)
        return true;
    BIO *text = open_pem(settings->certificate_pem, settings->certificate_path);
    int count = 0;
    bool ok = text;
    for (X509 *certificate; ok && (certificate = PEM_read_bio_X509(text, NULL, NULL, "")); X509_free(certificate))
        ok = count++ ? SSL_CTX_add1_chain_cert(context, certificate) : SSL_CTX_use_certificate(context, certificate);
    BIO_free(text);
    return ok && count;
}

static bool use_key(SSL_CTX *context, const mr_kafka_settings *settings)
{
    if (!*settings->key_pem && !*settings->key_path)
        return true;
    BIO *text = open_pem(settings->key_pem, settings->key_path);
    EVP_PKEY *key = text ? PEM_read_bio_PrivateKey(text, NULL, NULL, (void *)settings->key_password) : NULL;
    bool ok = key && SSL_CTX_use_PrivateKey(context, key);
    EVP_PKEY_free(key);
    BIO_free(text);
    return ok;
}

bool mr_kafka_tls_prepare(mr_kafka_settings *settings, mr_error *err)
{
    SSL_CTX *context = settings->tls = SSL_CTX_new(TLS_client_method());
    bool ok = context && trust(context, settings) && use_certificates(context, settings) && use_key(context, settings);
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    if (!ok) {
        mr_error_set(err, MR_FAULT_USAGE, settings->table->where, "cannot use the certificates of table \"%s\"",
                     settings->table->name);
        return mr_error_cause(err, "OpenSSL says: %s.", reason ? reason : "no reason");
    }
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_verify(context, settings->verifies_certificate ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, NULL);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_read_ahead(context, true);
    SSL_CTX_set_default_read_buffer_len(context, READ_AHEAD_BYTES);
    return true;
}

SSL *mr_kafka_tls_begin(const mr_kafka_settings *settings, const char *host)
{
    SSL *tls = SSL_new(settings->tls);
    ASN1_OCTET_STRING *address = a2i_IPADDRESS(host);
    bool is_named = tls && (address || SSL_set_tlsext_host_name(tls, host)) &&
                    (!settings->verifies_host || SSL_set1_host(tls, host));
    ASN1_OCTET_STRING_free(address);
    if (!is_named) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_connect_state(tls);
    return tls;
}
