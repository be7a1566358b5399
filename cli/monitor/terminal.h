/* cli/monitor/terminal.h: standard error during a run: the log as text or JSON, with a progress bar below it. */
#pragma once

#include "cli/monitor/monitor.h"

#define MR_CLEAR_LINE "\r\033[K"

MR_MUST_USE bool mr_terminal_open(const char *log_format, mr_error *err); /* NULL is text. */
/* The monitor gets each log message from now on. It may be NULL. */
void mr_terminal_attach(mr_monitor *monitor);
bool mr_terminal_can_show_progress(const mr_plan *plan); /* NULL if none of its own sinks will print. */
void mr_terminal_show_progress(
    const mr_monitor *monitor); /* On the thread that reports to it. NULL takes the bar away. */
