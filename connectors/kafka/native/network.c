/* Streams over the loop's sockets. A stream resolves its host on a thread, tries each address in turn, and may speak
 * TLS. All of that advances within its first sends. */
#include "connectors/kafka/native/network.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/thread.h"

/* The stream and the thread share it. Whichever lets go last frees it, so closing never waits for a name server. */
typedef struct {
    _Atomic int holders;
    char *host, port[12];
    struct addrinfo *addresses;
    int result;
} lookup;

struct mr_kafka_stream {
    const mr_kafka_settings *settings;
    mr_loop *loop;
    lookup *lookup;
    uint32_t attempt, addresses_tried;
    mr_socket socket;
    bool is_connected, has_more; /* `has_more`: more bytes follow those being sent. */
    int error_number;            /* Of the socket's last failure. 0 for its end. */
    SSL *tls;
};

bool mr_kafka_fail(mr_kafka_failure *failure, mr_kafka_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    failure->code = code;
    vsnprintf(failure->text, sizeof failure->text, format, arguments);
    va_end(arguments);
    return false;
}

static void release_lookup(lookup *self)
{
    if (atomic_fetch_sub(&self->holders, 1) > 1)
        return;
    if (self->addresses)
        freeaddrinfo(self->addresses);
    free(self->host);
    free(self);
}

static int resolve(lookup *self, int flags)
{
    struct addrinfo hints = { .ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM };
    return self->result = getaddrinfo(self->host, self->port, &hints, &self->addresses);
}

static void *run_lookup(void *argument)
{
    resolve(argument, 0);
    release_lookup(argument);
    return NULL;
}

static mr_kafka_stream *open_stream(const mr_kafka_settings *settings, mr_loop *loop, const char *host, int port,
                                    uint32_t attempt, bool *has_events)
{
    mr_kafka_stream *self = MR_NEW(mr_kafka_stream);
    *self = (mr_kafka_stream){ settings, loop, MR_NEW(lookup), attempt, .socket = { -1, .has_events = has_events } };
    self->lookup->host = mr_strdup(host);
    snprintf(self->lookup->port, sizeof self->lookup->port, "%d", port);
    self->lookup->holders = 2;
    pthread_t thread;
    if (resolve(self->lookup, AI_NUMERICHOST) != 0 &&
        mr_thread_start(&thread, "kafka-resolver", run_lookup, self->lookup, &(mr_error){ 0 }))
        pthread_detach(thread);
    else
        self->lookup->holders = 1;
    return self;
}

static void close_stream(mr_kafka_stream *self)
{
    SSL_free(self->tls);
    if (self->socket.fd >= 0)
        mr_loop_close_socket(self->loop, &self->socket);
    release_lookup(self->lookup);
    free(self);
}

static ssize_t socket_result(mr_kafka_stream *self, ssize_t result)
{
    if (result > 0)
        return result;
    self->error_number = result ? errno : 0;
    return self->error_number == EAGAIN ? 0 : -1;
}

static ssize_t socket_send(mr_kafka_stream *self, const char *data, size_t size)
{
    if (!self->socket.is_writable)
        return 0;
    ssize_t sent = send(self->socket.fd, data, size, MSG_NOSIGNAL | (self->has_more ? MSG_MORE : 0));
    self->socket.is_writable = sent > 0;
    return socket_result(self, sent);
}

static ssize_t socket_receive(mr_kafka_stream *self, char *data, size_t size)
{
    if (!self->socket.is_readable)
        return 0;
    ssize_t received = recv(self->socket.fd, data, size, 0);
    self->socket.is_readable = received == (ssize_t)size || self->socket.has_ended;
    return socket_result(self, received);
}

/* A custom BIO is used because OpenSSL's own would raise SIGPIPE, and would make system calls on a socket that the loop
 * knows is not ready. */
static int bio_result(BIO *bio, ssize_t result, int direction)
{
    BIO_clear_retry_flags(bio);
    if (!result)
        BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
    return result > 0 ? (int)result : -1;
}

static int bio_write(BIO *bio, const char *data, int size)
{
    return bio_result(bio, socket_send(BIO_get_data(bio), data, (size_t)size), BIO_FLAGS_WRITE);
}

static int bio_read(BIO *bio, char *data, int size)
{
    return bio_result(bio, socket_receive(BIO_get_data(bio), data, (size_t)size), BIO_FLAGS_READ);
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *bio_method;

static void make_bio_method(void)
{
    if (!(bio_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "millrace")))
        mr_out_of_memory();
    BIO_meth_set_write(bio_method, bio_write);
    BIO_meth_set_read(bio_method, bio_read);
    BIO_meth_set_ctrl(bio_method, bio_control);
}

static bool begin_tls(mr_kafka_stream *self, mr_kafka_failure *failure)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_bio_method);
    if (!(self->tls = mr_kafka_tls_begin(self->settings, self->lookup->host)))
        return mr_kafka_fail(failure, MR_KAFKA_LOCAL_TLS, "SSL handshake failed: the host's name cannot be checked");
    BIO *bio = BIO_new(bio_method);
    if (!bio)
        mr_out_of_memory();
    BIO_set_data(bio, self);
    SSL_set_bio(self->tls, bio, bio);
    return true;
}

static void set_option(int fd, int level, int name, int64_t value)
{
    if (value)
        setsockopt(fd, level, name, &(int){ (int)value }, sizeof(int));
}

static void dial(mr_kafka_stream *self, const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0) {
        set_option(fd, IPPROTO_TCP, TCP_NODELAY, true);
        set_option(fd, SOL_SOCKET, SO_KEEPALIVE, self->settings->keeps_alive);
        set_option(fd, SOL_SOCKET, SO_SNDBUF, self->settings->send_buffer_bytes);
        set_option(fd, SOL_SOCKET, SO_RCVBUF, self->settings->receive_buffer_bytes);
    }
    if (fd >= 0 && (connect(fd, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS)) {
        self->socket = (mr_socket){ fd, .has_events = self->socket.has_events };
        mr_loop_add_socket(self->loop, &self->socket);
        return;
    }
    self->error_number = errno;
    if (fd >= 0)
        close(fd);
}

/* Or NULL when all have been tried. */
static const struct addrinfo *next_address(mr_kafka_stream *self)
{
    uint32_t count = 0;
    for (const struct addrinfo *at = self->lookup->addresses; at; at = at->ai_next)
        count++;
    if (self->addresses_tried >= count)
        return NULL;
    const struct addrinfo *address = self->lookup->addresses;
    for (uint32_t skipped = (self->attempt + self->addresses_tried++) % count; skipped && address; skipped--)
        address = address->ai_next;
    return address;
}

/* False once it has failed. */
static bool go_on_connecting(mr_kafka_stream *self, mr_kafka_failure *failure)
{
    if (atomic_load(&self->lookup->holders) > 1)
        return true;
    if (self->lookup->result)
        return mr_kafka_fail(failure, MR_KAFKA_LOCAL_TRANSPORT, "Failed to resolve the name: %s",
                             gai_strerror(self->lookup->result));
    if (self->socket.fd >= 0) {
        if (!self->socket.is_writable)
            return true;
        getsockopt(self->socket.fd, SOL_SOCKET, SO_ERROR, &self->error_number, &(socklen_t){ sizeof(int) });
        if ((self->is_connected = !self->error_number))
            return !self->settings->uses_tls || begin_tls(self, failure);
        mr_loop_close_socket(self->loop, &self->socket);
    }
    for (const struct addrinfo *address; self->socket.fd < 0 && (address = next_address(self));)
        dial(self, address);
    char reason[128];
    return self->socket.fd >= 0 || mr_kafka_fail(failure, MR_KAFKA_LOCAL_TRANSPORT, "%s",
                                                 strerror_r(self->error_number, reason, sizeof reason));
}

static ssize_t explain_socket(const mr_kafka_stream *self, ssize_t result, mr_kafka_failure *failure)
{
    char reason[128];
    if (result < 0)
        mr_kafka_fail(failure, MR_KAFKA_LOCAL_TRANSPORT, "Disconnected: %s",
                      self->error_number ? strerror_r(self->error_number, reason, sizeof reason)
                                         : "the broker closed the connection");
    return result;
}

static ssize_t explain_tls(const mr_kafka_stream *self, int result, mr_kafka_failure *failure)
{
    if (result > 0)
        return result;
    int kind = SSL_get_error(self->tls, result);
    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
        return 0;
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    if (kind != SSL_ERROR_SSL || !reason)
        return explain_socket(self, -1, failure);
    long verdict = self->settings->verifies_certificate ? SSL_get_verify_result(self->tls) : X509_V_OK;
    mr_kafka_fail(failure, MR_KAFKA_LOCAL_TLS, "SSL handshake failed: %s%s%s", reason, verdict ? ": " : "",
                  verdict ? X509_verify_cert_error_string(verdict) : "");
    return -1;
}

static ssize_t send_bytes(mr_kafka_stream *self, const char *data, size_t size, mr_kafka_failure *failure)
{
    if (!self->is_connected && !go_on_connecting(self, failure))
        return -1;
    if (!self->is_connected)
        return 0;
    if (!self->tls)
        return explain_socket(self, socket_send(self, data, size), failure);
    ERR_clear_error();
    self->has_more = size > SSL3_RT_MAX_PLAIN_LENGTH && SSL_is_init_finished(self->tls);
    int result = SSL_write(self->tls, data, (int)size);
    self->has_more = false;
    return explain_tls(self, result, failure);
}

static ssize_t receive_bytes(mr_kafka_stream *self, char *data, size_t size, mr_kafka_failure *failure)
{
    if (!self->is_connected)
        return 0;
    if (!self->tls)
        return explain_socket(self, socket_receive(self, data, size), failure);
    if (!SSL_is_init_finished(self->tls) || (!self->socket.is_readable && !SSL_has_pending(self->tls)))
        return 0;
    ERR_clear_error();
    return explain_tls(self, SSL_read(self->tls, data, (int)MR_MIN(size, INT32_MAX)), failure);
}

const mr_kafka_network mr_kafka_sockets = { open_stream, send_bytes, receive_bytes, close_stream };
