#include "cli/monitor/server.h"

#include <arpa/inet.h>
#include <microhttpd.h>
#include <netdb.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/text.h"

/* Past CONNECTIONS_KEPT, each new connection closes the one that has gone longest without a request. So the library's
 * own limit, at which it would stop accepting, is reached only by connections that are about to go. */
enum { CONNECTIONS_KEPT = 256, CONNECTIONS_MAX = CONNECTIONS_KEPT + 32, IDLE_SECONDS = 10, STUCK_SECONDS = 60 };

#define EMBED(name, path)                                                                                              \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");                            \
    extern const char name[] /* NOLINT(bugprone-macro-parentheses) */
EMBED(page_html, "cli/monitor/page.html");
EMBED(page_css, "cli/monitor/page.css");
EMBED(page_js, "cli/monitor/page.js");

typedef struct client {
    int fd; /* -1 once the connection is being closed. */
    TAILQ_ENTRY(client) link;
} client;

struct mr_server {
    struct MHD_Daemon *daemon;
    mr_monitor *monitor;
    bool on_loopback;
    TAILQ_HEAD(, client) clients; /* By their last request. The server's thread owns them. */
    uint32_t client_count;
};

const char *mr_server_address(const char *given, mr_arena *arena)
{
    return *given != ':' && strchr(given, ':') ? given
                                               : mr_arena_format(arena, "127.0.0.1:%s", given + (*given == ':'));
}

/* Guards against DNS rebinding, by which a web page could reach loopback under its own host name. */
static bool is_local_name(const char *host)
{
    size_t size = host ? strcspn(host, ":") : 0;
    return !host || *host == '[' || strspn(host, "0123456789.") == size ||
           (size == strlen("localhost") && strncasecmp(host, "localhost", size) == 0);
}

static unsigned probe(const mr_monitor *monitor, const char *path, mr_buf *body)
{
    bool stuck = mr_seconds_since(monitor->silent_since_ns) > STUCK_SECONDS;
    bool passes = !stuck && (strcmp(path, "/readyz") == 0 ? monitor->phase == MR_RUNNING : monitor->phase != MR_FAILED);
    mr_buf_text(body, passes ? "ok\n" : "no; /status says why\n");
    return passes ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE;
}

static unsigned route(const mr_monitor *monitor, const char *path, const char **type, mr_buf *body)
{
    static const char *const files[][3] = { { "/", "text/html; charset=utf-8", page_html },
                                            { "/page.css", "text/css", page_css },
                                            { "/page.js", "text/javascript; charset=utf-8", page_js } };
    for (size_t i = 0; i < MR_COUNT(files); i++) {
        if (strcmp(path, files[i][0]) == 0) {
            *type = files[i][1];
            mr_buf_text(body, files[i][2]);
            return MHD_HTTP_OK;
        }
    }
    if (strcmp(path, "/healthz") == 0 || strcmp(path, "/readyz") == 0)
        return probe(monitor, path, body);
    if (strcmp(path, "/status") == 0) {
        *type = "application/json";
        mr_monitor_write_json(monitor, body);
    } else if (strcmp(path, "/metrics") == 0) {
        *type = "text/plain; version=0.0.4; charset=utf-8";
        mr_monitor_write_metrics(monitor, body);
    }
    return body->size ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND;
}

static void forget_client(mr_server *server, client *leaving)
{
    if (leaving->fd < 0)
        return;
    TAILQ_REMOVE(&server->clients, leaving, link);
    server->client_count--;
    leaving->fd = -1;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **own,
                          enum MHD_ConnectionNotificationCode event)
{
    mr_server *server = context;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
        forget_client(server, *own);
        free(*own);
        return;
    }
    client *fresh = *own = MR_NEW(client);
    fresh->fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    TAILQ_INSERT_TAIL(&server->clients, fresh, link);
    if (++server->client_count > CONNECTIONS_KEPT) {
        shutdown(TAILQ_FIRST(&server->clients)->fd, SHUT_RDWR);
        forget_client(server, TAILQ_FIRST(&server->clients));
    }
}

static void note_request(mr_server *server, struct MHD_Connection *connection)
{
    client *asking = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (asking->fd < 0)
        return;
    TAILQ_REMOVE(&server->clients, asking, link);
    TAILQ_INSERT_TAIL(&server->clients, asking, link);
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path, const char *method,
                              const char *version, const char *upload, size_t *upload_size, void **request)
{
    mr_server *server = context;
    note_request(server, connection);
    mr_buf body = { 0 };
    const char *type = "text/plain";
    unsigned status = MHD_HTTP_METHOD_NOT_ALLOWED;
    if (server->on_loopback && !is_local_name(MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host"))) {
        status = MHD_HTTP_FORBIDDEN;
    } else if (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0) {
        pthread_mutex_lock(&server->monitor->lock);
        status = route(server->monitor, path, &type, &body);
        pthread_mutex_unlock(&server->monitor->lock);
    }
    if (!body.size)
        mr_buf_printf(&body, "%s\n", MHD_get_reason_phrase_for(status));
    struct MHD_Response *response = MHD_create_response_from_buffer(body.size, body.data, MHD_RESPMEM_MUST_FREE);
    if (!response)
        mr_out_of_memory();
    MHD_add_response_header(response, "Content-Type", type);
    MHD_add_response_header(response, "Allow", "GET, HEAD");
    MHD_add_response_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Content-Security-Policy", "default-src 'self'; img-src data:");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static struct addrinfo *resolve(const char *given, mr_error *err)
{
    mr_arena arena = { 0 };
    char *host = mr_arena_string(&arena, mr_bytes_of(mr_server_address(given, &arena))), *port = strrchr(host, ':');
    *port++ = '\0';
    host += *host == '[';
    host[strcspn(host, "]")] = '\0';
    struct addrinfo *found = NULL;
    int64_t number;
    if (!mr_parse_int(port, &number) || number < 0 || number > UINT16_MAX ||
        getaddrinfo(host, port, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &found) != 0) {
        mr_error_set(err, MR_FAULT_USAGE, MR_NO_SPAN, "--http takes a port or HOST:PORT, not \"%s\"", given);
        mr_error_hint(err, "4040 listens on loopback, and 0.0.0.0:4040 everywhere.");
    }
    mr_arena_free(&arena);
    return found;
}

static bool listen_on(mr_server *server, struct addrinfo *at, int fd)
{
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) != 0 ||
        bind(fd, at->ai_addr, at->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, at->ai_addr, &at->ai_addrlen) != 0 ||
        getnameinfo(at->ai_addr, at->ai_addrlen, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return false;
    server->on_loopback = strncmp(host, "127.", strlen("127.")) == 0 || strcmp(host, "::1") == 0;
    server->daemon = MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, server,
                                      MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
                                      MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_NOTIFY_CONNECTION,
                                      on_connection, server, MHD_OPTION_END);
    if (server->daemon)
        mr_log(MR_LOG_NOTE,
               strchr(host, ':') ? "the status page is at http://[%s]:%s/" : "the status page is at http://%s:%s/",
               host, port);
    return server->daemon;
}

mr_server *mr_server_start(const char *address, mr_monitor *monitor, mr_error *err)
{
    struct addrinfo *at = resolve(address, err);
    if (!at)
        return NULL;
    mr_server *server = MR_NEW(mr_server);
    server->monitor = monitor;
    TAILQ_INIT(&server->clients);
    int fd = socket(at->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (!listen_on(server, at, fd)) {
        mr_error_system(err, "could not listen on \"%s\" for --http", address);
        if (fd >= 0)
            close(fd);
        free(server);
        server = NULL;
    }
    freeaddrinfo(at);
    return server;
}

void mr_server_stop(mr_server *server)
{
    MHD_stop_daemon(server->daemon);
    free(server);
}
