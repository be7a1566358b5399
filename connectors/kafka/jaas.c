#include "connectors/kafka/jaas.h"

#include "base/buf.h"

#define SPACES " \t\r\n"

/* Takes `mark` if it comes next. */
static bool take_mark(const char **text, char mark)
{
    *text += strspn(*text, SPACES);
    if (**text != mark)
        return false;
    ++*text;
    return true;
}

/* A bare word, or text in either kind of quotes. NULL if there is neither. */
static const char *take_word(const char **text, mr_arena *arena)
{
    const char *at = *text + strspn(*text, SPACES);
    char quote = *at;
    if (quote != '"' && quote != '\'') {
        size_t size = strcspn(at, SPACES "=;\"'");
        *text = at + size;
        return size ? mr_arena_string(arena, (mr_bytes){ at, size }) : NULL;
    }
    mr_buf word = { .arena = arena };
    for (at++; *at != quote; at++) {
        at += *at == '\\';
        if (!*at)
            return NULL;
        mr_buf_byte(&word, *at);
    }
    *text = at + 1;
    return mr_buf_string(&word);
}

static bool refuse_malformed(const mr_option *option, const char *cause, mr_error *err)
{
    mr_error_set(err, MR_FAULT_USAGE, option->name_at, "cannot read option \"%s\"", option->name);
    mr_error_cause(err, "%s", cause);
    return mr_error_hint(err, "Write it as: org.apache.kafka.common.security.plain.PlainLoginModule required "
                              "username=\"NAME\" password=\"SECRET\";");
}

const char *mr_jaas_setting(const mr_jaas_login *login, const char *name)
{
    for (size_t i = login->count; i > 0; i -= 2)
        if (strcmp(login->settings[i - 2], name) == 0)
            return login->settings[i - 1];
    return NULL;
}

bool mr_jaas_parse(const mr_option *option, mr_arena *arena, mr_jaas_login *out, mr_error *err)
{
    const char *text = option->value;
    const char *module = take_word(&text, arena), *flag = take_word(&text, arena);
    if (!module || !flag)
        return refuse_malformed(option, "It does not start with a login module and a word such as \"required\".", err);
    /* Vendors move the classes to packages of their own. */
    const char *class_name = strrchr(module, '.') ? strrchr(module, '.') + 1 : module;
    static const char *const classes[] = { "PlainLoginModule", "ScramLoginModule", "OAuthBearerLoginModule",
                                           "IAMLoginModule" };
    *out = (mr_jaas_login){ 0 };
    while (out->module < MR_COUNT(classes) && strcmp(class_name, classes[out->module]) != 0)
        out->module++;
    if (out->module == MR_COUNT(classes)) {
        mr_error_set(err, MR_FAULT_USAGE, option->name_at, "the login module in option \"%s\" is not supported",
                     option->name);
        return mr_error_hint(err, "Use PlainLoginModule, ScramLoginModule, OAuthBearerLoginModule or IAMLoginModule.");
    }
    while (!take_mark(&text, ';') && *text) {
        const char *name = take_word(&text, arena);
        const char *value = name && take_mark(&text, '=') ? take_word(&text, arena) : NULL;
        if (!value)
            return refuse_malformed(option, "A setting is not of the form name=\"value\".", err);
        MR_ARENA_PUSH(arena, out->settings, out->count, name);
        MR_ARENA_PUSH(arena, out->settings, out->count, value);
        if (strcmp(name, "tokenauth") == 0 && strcmp(value, "false") != 0)
            return mr_error_set(err, MR_FAULT_USAGE, option->name_at, "delegation tokens are not supported");
    }
    if (text[strspn(text, SPACES)])
        return refuse_malformed(option, "There is more after the semicolon.", err);
    if (out->module <= MR_JAAS_SCRAM && (!mr_jaas_setting(out, "username") || !mr_jaas_setting(out, "password")))
        return refuse_malformed(option, "It needs both a username and a password.", err);
    return true;
}
