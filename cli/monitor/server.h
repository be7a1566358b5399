/* cli/monitor/server.h: --http. It only reads, on a thread of its own. */
#pragma once

#include "cli/monitor/monitor.h"

typedef struct mr_server mr_server;

mr_server *mr_server_start(const char *address, mr_monitor *monitor, mr_error *err);
void mr_server_stop(mr_server *server);

/* Returns HOST:PORT. A bare PORT or :PORT means loopback. */
const char *mr_server_address(const char *given, mr_arena *arena);
