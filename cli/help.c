/* What the program says about itself: help, its man page, shell completion and versions. All come from the commands. */
#include <ctype.h>
#include <curl/curl.h>
#include <microhttpd.h>
#include <openssl/crypto.h>
#include <utf8proc.h>

#include "cli/cli.h"
#include "connectors/kafka/client.h"
#include "expr/function.h"
#include "state/rocksdb_extras.h"

#define SUMMARY "runs Spark SQL streaming queries, one record at a time"
#define EXIT_STATUS "0 done or stopped, 1 failed, 2 wrong SQL or usage, 3 done but records were rejected.\n"

void mr_write_overview(mr_buf *out)
{
    mr_buf_text(out, "millrace " SUMMARY ".\n\n");
    for (const mr_command *command = mr_commands; command->name; command++)
        mr_buf_printf(out, "  %s %-*s %s\n", command->name, 30 - (int)strlen(command->name), command->operands,
                      command->summary);
    mr_buf_text(out, "\n`millrace COMMAND --help` lists a command's flags, with examples.\nExit status: " EXIT_STATUS);
}

void mr_write_help(mr_buf *out, const mr_command *command)
{
    mr_buf_printf(out, "millrace %s %s\n  %s\n\n%s%sExamples:\n%s", command->name, command->operands, command->summary,
                  command->help, *command->help ? "\n" : "", command->examples);
}

void mr_write_version(mr_buf *out)
{
    mr_buf_printf(out,
                  "millrace " MR_VERSION
                  "\nlibrdkafka %s\nRocksDB %s\nlibcurl %s\nOpenSSL %s\nlibmicrohttpd %s\nutf8proc %s\n",
                  mr_kafka_library_version(), mr_rocksdb_version(), curl_version_info(CURLVERSION_NOW)->version,
                  OpenSSL_version(OPENSSL_VERSION_STRING), MHD_get_version(), utf8proc_version());
}

int mr_command_functions(const mr_arguments *arguments)
{
    mr_buf text = { 0 };
    mr_function_reference(&text);
    return mr_cli_print_and_free(&text);
}

/* Keeps its lines as they are. */
static void write_roff_block(mr_buf *out, const char *text)
{
    mr_buf_text(out, ".PP\n.nf\n");
    for (; *text; text++)
        mr_buf_printf(out, *text == '-' ? "\\-" : *text == '\\' ? "\\e" : *text == '\'' ? "\\(aq" : "%c", *text);
    mr_buf_text(out, ".fi\n");
}

int mr_command_man(const mr_arguments *arguments)
{
    mr_buf text = { 0 };
    mr_buf_text(&text, ".TH MILLRACE 1 \"\" \"millrace " MR_VERSION "\"\n.SH NAME\nmillrace \\- " SUMMARY
                       "\n.SH SYNOPSIS\n.B millrace\n.I command\n[flags]\n.SH COMMANDS\n");
    for (const mr_command *command = mr_commands; command->name; command++) {
        mr_buf_printf(&text, ".SS %s %s\n%c%s.\n", command->name, command->operands, toupper(*command->summary),
                      command->summary + 1);
        if (*command->help)
            write_roff_block(&text, command->help);
        write_roff_block(&text, command->examples);
    }
    mr_buf_text(&text, ".SH EXIT STATUS\n" EXIT_STATUS
                       ".SH SEE ALSO\nThe manual, which is installed in\n.IR share/doc/millrace .\n");
    return mr_cli_print_and_free(&text);
}

int mr_command_completion(const mr_arguments *arguments)
{
    const char *shell = arguments->paths.count == 1 ? arguments->paths.items[0] : "";
    if (strcmp(shell, "bash") != 0 && strcmp(shell, "zsh") != 0) {
        mr_error err;
        MR_CLI_REFUSE(&err, "give the shell: bash or zsh");
        return mr_cli_fail(&err);
    }
    mr_buf text = { 0 };
    mr_buf_printf(&text,
                  "%s_millrace() {\n    local words word=${COMP_WORDS[COMP_CWORD]}\n    case "
                  "$COMP_CWORD:${COMP_WORDS[1]}:$word in\n    1:*) words='--help --version",
                  *shell == 'z' ? "autoload -U +X bashcompinit && bashcompinit\n" : "");
    for (const mr_command *command = mr_commands; command->name; command++)
        mr_buf_printf(&text, " %s", command->name);
    mr_buf_text(&text, "' ;;\n");
    for (const mr_command *command = mr_commands; command->name; command++)
        mr_buf_printf(&text, "    *:%s:-*) words='%s --help' ;;\n", command->name, command->flags);
    mr_buf_text(
        &text, "    3:state:*) words='list dump rewind' ;;\n    2:completion:*) words='bash zsh' ;;\n    esac\n"
               "    COMPREPLY=($(compgen -W \"$words\" -- \"$word\"))\n}\ncomplete -o default -F _millrace millrace\n");
    return mr_cli_print_and_free(&text);
}
