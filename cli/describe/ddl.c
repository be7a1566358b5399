#include "cli/describe/ddl.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "base/log.h"
#include "expr/text/utf8.h"
#include "sql/parser/lexer.h"

/* These would be read as something else in a list of columns, or at the start of an expression or a relation. */
#define KEYWORDS                                                                                                       \
    "all|and|as|by|case|cast|check|constraint|cross|current_date|current_timestamp|current_user|distinct|else|end|"    \
    "except|exists|false|foreign|from|full|group|having|in|inner|intersect|interval|is|join|lateral|left|limit|not|"   \
    "null|on|or|order|primary|right|select|stream|table|then|true|union|unique|using|values|watermark|when|where|with"

static void add_string(mr_arena *arena, mr_strings *words, const char *word)
{
    MR_ARENA_PUSH(arena, words->items, words->count, word);
}

mr_ddl mr_ddl_copy(const mr_ddl *ddl)
{
    mr_ddl copy = { ddl->arena, ddl->name, ddl->connector };
    for (uint32_t i = 0; i < ddl->option_count; i++)
        mr_ddl_set(&copy, ddl->options[i].name, ddl->options[i].value);
    for (uint32_t i = 0; i < ddl->column_count; i++)
        MR_ARENA_PUSH(copy.arena, copy.columns, copy.column_count, ddl->columns[i]);
    return copy;
}

const char *mr_ddl_get(const mr_ddl *ddl, const char *option)
{
    for (uint32_t i = 0; i < ddl->option_count; i++)
        if (strcasecmp(ddl->options[i].name, option) == 0)
            return ddl->options[i].value;
    return NULL;
}

void mr_ddl_set(mr_ddl *ddl, const char *option, const char *value)
{
    if (!mr_ddl_get(ddl, option))
        MR_ARENA_PUSH(ddl->arena, ddl->options, ddl->option_count, (mr_ddl_option){ option, value });
}

const mr_field *mr_ddl_column(const mr_ddl *ddl, const char *name)
{
    int index = mr_type_field_index(
        &(mr_type){ .kind = MR_STRUCT, .fields = ddl->columns, .field_count = ddl->column_count }, name);
    return index < 0 ? NULL : &ddl->columns[index];
}

void mr_ddl_add_column(mr_ddl *ddl, const char *name, const mr_type *type)
{
    if (!mr_ddl_column(ddl, name))
        MR_ARENA_PUSH(ddl->arena, ddl->columns, ddl->column_count, (mr_field){ name, type });
}

void mr_ddl_add_columns(mr_ddl *ddl, const mr_type *row, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        mr_ddl_add_column(ddl, row->fields[i].name, row->fields[i].type);
}

void mr_ddl_remark(mr_ddl *ddl, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    add_string(ddl->arena, &ddl->remarks, mr_arena_string(ddl->arena, mr_bytes_of(text)));
}

const char *mr_quoted_name(mr_arena *arena, const char *name)
{
    bool is_plain = *name && !isdigit((unsigned char)*name) && !mr_bytes_among(mr_bytes_of(name), KEYWORDS);
    mr_buf quoted = { .arena = arena };
    mr_buf_byte(&quoted, '`');
    for (const char *at = name; *at; at++) {
        is_plain &= isalnum((unsigned char)*at) || *at == '_';
        mr_buf_text(&quoted, *at == '`' ? "`" : "");
        mr_buf_byte(&quoted, *at);
    }
    mr_buf_byte(&quoted, '`');
    return is_plain ? name : mr_buf_string(&quoted);
}

static void write_type(mr_buf *out, const mr_type *type, mr_arena *arena)
{
    if (!mr_type_is_nested(type)) {
        mr_buf_text(out, mr_type_sql(arena, type));
        return;
    }
    mr_buf_text(out, type->kind == MR_STRUCT ? "STRUCT<" : type->kind == MR_MAP ? "MAP<" : "ARRAY<");
    for (uint32_t i = 0; i < (type->kind == MR_STRUCT ? type->field_count : type->kind == MR_MAP ? 2 : 1); i++) {
        mr_buf_text(out, i ? ", " : "");
        if (type->kind == MR_STRUCT)
            mr_buf_printf(out, "%s: ", mr_quoted_name(arena, type->fields[i].name));
        write_type(out, mr_type_item(type, i), arena);
    }
    mr_buf_byte(out, '>');
}

static void write_string(mr_buf *out, const char *text)
{
    mr_buf_byte(out, '\'');
    for (; *text; text++) {
        if (*text == '\t')
            mr_buf_text(out, "\\t");
        else if (iscntrl((unsigned char)*text))
            mr_buf_printf(out, "\\u%04X", *text);
        else
            mr_buf_printf(out, *text == '\'' || *text == '\\' || (*text == '$' && text[1] == '{') ? "\\%c" : "%c",
                          *text);
    }
    mr_buf_byte(out, '\'');
}

static bool is_secret(const mr_ddl_option *option)
{
    const char *address = strstr(option->value, "://");
    return mr_is_secret_variable(option->name) ||
           (address && strpbrk(address, "@?") && strcasecmp(option->name, "path") != 0);
}

static void write_option(const mr_ddl *ddl, const mr_ddl_option *option, mr_buf *out, mr_strings *variables)
{
    write_string(out, option->name);
    mr_buf_text(out, " = ");
    if (!is_secret(option)) {
        write_string(out, option->value);
        return;
    }
    char *variable = mr_arena_string(ddl->arena, mr_bytes_of(option->name));
    for (char *at = variable; *at; at++)
        *at = isalnum((unsigned char)*at) ? (char)toupper(*at) : '_';
    mr_buf_printf(out, "'${%s}'", variable);
    if (variables)
        add_string(ddl->arena, variables, mr_arena_format(ddl->arena, "%s=%s", variable, option->value));
}

void mr_ddl_write(const mr_ddl *ddl, mr_buf *out, mr_strings *variables)
{
    mr_buf_printf(out, "CREATE TABLE %s", mr_quoted_name(ddl->arena, ddl->name));
    for (uint32_t i = 0; i < ddl->column_count; i++) {
        mr_buf_printf(out, "%s\n  %s ", i ? "," : " (", mr_quoted_name(ddl->arena, ddl->columns[i].name));
        write_type(out, ddl->columns[i].type, ddl->arena);
    }
    for (uint32_t i = 0; i < ddl->primary_key.count; i++)
        mr_buf_printf(out, "%s%s", i ? ", " : ",\n  PRIMARY KEY (",
                      mr_quoted_name(ddl->arena, ddl->primary_key.items[i]));
    mr_buf_printf(out, "%s%s USING %s OPTIONS (", ddl->primary_key.count ? ")" : "", ddl->column_count ? "\n)" : "",
                  ddl->connector);
    for (uint32_t i = 0; i < ddl->option_count; i++) {
        mr_buf_text(out, i ? ",\n  " : "\n  ");
        write_option(ddl, &ddl->options[i], out, variables);
    }
    mr_buf_text(out, "\n);\n");
}

static void free_plan(void *plan)
{
    mr_plan_free(plan);
}

const mr_input *mr_ddl_compile(const mr_ddl *ddl, mr_error *err)
{
    mr_buf text = { .arena = ddl->arena };
    mr_strings variables = { 0 };
    mr_ddl_write(ddl, &text, &variables);
    mr_buf_printf(&text, "SELECT 1 FROM %s", mr_quoted_name(ddl->arena, ddl->name));
    mr_log_set_source("describe", mr_buf_bytes(&text));
    mr_sql_request request = {
        mr_buf_bytes(&text), variables.items,     .variable_count = variables.count, .catalog = &mr_connector_catalog,
        .directory = ".",    .only_analyze = true
    };
    mr_plan *plan = mr_sql_compile(&request, err);
    if (!plan) {
        err->where = MR_NO_SPAN; /* The user has not seen that text. */
        return NULL;
    }
    mr_arena_defer(ddl->arena, free_plan, plan);
    return plan->inputs[0];
}
