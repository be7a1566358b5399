/* cli/test/session.h: runs one script against its pipeline, on real workers, operators and state. */
#pragma once

#include "cli/cli.h"
#include "cli/test/script.h"

/* The script has been read. If it fails, `report` says why. With --update, it is rewritten in place of being checked.
 */
bool mr_script_run(mr_script *script, const char *sql_path, const mr_arguments *arguments, mr_buf *report);

void mr_script_report_error(const mr_script *script, const mr_error *err, mr_buf *report);
