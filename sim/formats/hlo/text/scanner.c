// The tokens of HLO text: symbols, words, names, numbers and strings, with source positions for errors.
#include "formats/hlo/text/scanner.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdckdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Scanner create_scanner(Context *ctx, Source source) {
    return (Scanner){ctx, source, source.data, source.data, source.data, 1};
}

static bool is_word_character(char c) {
    static const bool is_in_word[256] = {['a' ... 'z'] = true, ['A' ... 'Z'] = true, ['0' ... '9'] = true,
                                         ['_'] = true,         ['.'] = true,         ['-'] = true};
    return is_in_word[(unsigned char)c];
}

static Position compute_current_position(Scanner *s) {
    if (s->next < s->line_count_end) {
        s->line_count_end = s->line_start = s->source.data;
        s->line = 1;
    }
    for (const char *c = s->line_count_end; (c = memchr(c, '\n', (size_t)(s->next - c))); s->line++)
        s->line_start = ++c;
    s->line_count_end = s->next;
    return (Position){s->source.name, s->line, (int)(s->next - s->line_start) + 1};
}

Position get_token_position(Scanner *s) {
    peek_char(s);
    return compute_current_position(s);
}

void fail_at_token(Scanner *s, const char *format, ...) {
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    fail_at(s->ctx, compute_current_position(s), "%s", cause);
}

void fail_expected(Scanner *s, const char *expected) {
    if (is_at_end(s))
        fail_at_token(s, "expected %s, but the text ends here; is it truncated?", expected);
    int length = 0;
    while (length < 40 && (is_word_character(s->next[length]) || s->next[length] == '%'))
        length++;
    if (!length && !isgraph((unsigned char)*s->next))
        fail_at_token(s, "expected %s, not the byte 0x%02x", expected, (unsigned char)*s->next);
    fail_at_token(s, "expected %s, not '%.*s'", expected, length ? length : 1, s->next);
}

char peek_after_whitespace(Scanner *s) {
    for (;;) {
        const char *c = s->next;
        if (*c == ' ' || (*c >= '\t' && *c <= '\r')) {
            s->next++;
        } else if (c[0] == '\xc2' && c[1] == '\xa0') { // no-break space (U+00A0)
            s->next += 2;
        } else if (c[0] == '/' && c[1] == '/') {
            s->next += strcspn(c, "\r\n");
        } else if (c[0] == '/' && c[1] == '*') {
            for (c += 2; *c && !(c[0] == '*' && c[1] == '/');)
                c++;
            if (!*c)
                fail_at_token(s, "this comment is unterminated; is the text truncated?");
            s->next = c + 2;
        } else {
            return *c;
        }
    }
}

bool is_at_end(Scanner *s) {
    return !peek_char(s) && s->next == s->source.data + s->source.size;
}

bool consume_symbol(Scanner *s, const char *symbol) {
    return peek_char(s) == *symbol && consume_string_view(s, (StringView){symbol, (int)strlen(symbol)});
}

bool consume_word(Scanner *s, const char *word) {
    if (!consume_symbol(s, word))
        return false;
    bool is_complete_word = !is_word_character(*s->next);
    s->next -= is_complete_word ? 0 : strlen(word);
    return is_complete_word;
}

StringView scan_word(Scanner *s) {
    peek_char(s);
    const char *start = s->next, *end = start;
    while (is_word_character(*end))
        end++;
    s->next = end;
    return (StringView){start, (int)(end - start)};
}

StringView scan_name(Scanner *s, const char *expected) {
    consume_char(s, '%');
    StringView name = scan_word(s);
    if (!name.length)
        fail_expected(s, expected);
    return name;
}

int64_t scan_integer(Scanner *s) {
    bool is_negative = peek_char(s) == '-';
    const char *c = s->next + is_negative;
    if (*c < '0' || *c > '9')
        fail_expected(s, "an integer");
    int64_t value = 0;
    for (; *c >= '0' && *c <= '9'; c++)
        if (ckd_mul(&value, value, 10) || ckd_add(&value, value, *c - '0'))
            fail_at_token(s, "this number is too large");
    s->next = c;
    return is_negative ? -value : value;
}

bool scan_boolean(Scanner *s) {
    if (consume_word(s, "true") || consume_word(s, "True"))
        return true;
    if (!consume_word(s, "false") && !consume_word(s, "False"))
        fail_expected(s, "true or false");
    return false;
}

// Returns the closing quote of the string that starts at `open`.
static const char *find_string_end(Scanner *s, const char *open) {
    const char *end = s->source.data + s->source.size;
    for (const char *c = open + 1; (c = memchr(c, '"', (size_t)(end - c))); c++) {
        const char *backslashes = c;
        while (backslashes[-1] == '\\')
            backslashes--;
        if ((c - backslashes) % 2 == 0)
            return c;
    }
    s->next = open;
    fail_at_token(s, "this string is unterminated; is the text truncated?");
}

// Decodes the C escape sequence after a backslash, and advances `*text` past it.
static char decode_escape(const char **text) {
    static const char letters[] = "abfnrtv", escaped_chars[] = "\a\b\f\n\r\t\v";
    const char *c = *text, *letter = *c ? strchr(letters, *c) : nullptr;
    bool is_hexadecimal = *c == 'x';
    char digits[4] = {0};
    int count = 0;
    for (c += is_hexadecimal;
         is_hexadecimal ? count < 2 && isxdigit((unsigned char)*c) : count < 3 && *c >= '0' && *c <= '7';)
        digits[count++] = *c++;
    if (count) {
        *text = c;
        return (char)strtol(digits, nullptr, is_hexadecimal ? 16 : 8);
    }
    c = (*text)++;
    return letter ? escaped_chars[letter - letters] : *c;
}

const char *scan_string(Scanner *s) {
    if (peek_char(s) != '"')
        fail_expected(s, "a string in double quotes");
    const char *start = s->next + 1, *end = find_string_end(s, s->next);
    s->next = end + 1;
    char *text = copy_string(s->ctx, start, (size_t)(end - start));
    char *out = memchr(text, '\\', (size_t)(end - start));
    if (out) {
        for (const char *c = start + (out - text); c < end;) {
            char next = *c++;
            *out++ = next == '\\' ? decode_escape(&c) : next;
        }
        *out = '\0';
    }
    return text;
}

bool advance_to_next_item(Scanner *s, char close, bool *first) {
    if (consume_char(s, close))
        return false;
    if (!*first && !consume_char(s, ','))
        fail_expected(s, format_string(s->ctx, "',' or '%c'", close));
    *first = false;
    return true;
}

IntList scan_integers(Scanner *s, char open, char close) {
    IntList list = {0};
    expect_char(s, open);
    for (bool first = true; advance_to_next_item(s, close, &first);) {
        int64_t value = scan_integer(s);
        PUSH(s->ctx, &list, value);
    }
    return list;
}

static bool is_group_opener(char c) {
    return c == '"' || c == '{' || c == '[' || c == '(';
}

static bool is_bracket_or_end(char c) {
    static const bool is_delimiter[256] = {true,         ['"'] = true, ['{'] = true, ['}'] = true,
                                           ['['] = true, [']'] = true, ['('] = true, [')'] = true};
    return is_delimiter[(unsigned char)c];
}

StringView skip_bracketed(Scanner *s) {
    if (!is_group_opener(peek_char(s)))
        fail_expected(s, "a bracket or a string");
    const char *start = s->next, *c = start;
    for (int depth = 0;;) {
        while (!is_bracket_or_end(*c))
            c++;
        if (!*c)
            fail_at_token(s, "this '%c' is never closed; is the text truncated?", *start);
        if (*c == '"')
            c = find_string_end(s, c);
        else
            depth += is_group_opener(*c) ? 1 : -1;
        c++;
        if (!depth)
            break;
    }
    s->next = c;
    return (StringView){start, (int)(c - start)};
}

StringView skip_value(Scanner *s) {
    peek_char(s);
    const char *start = s->next;
    for (char c; (unsigned char)(c = *s->next) > ' ' && !strchr(",}])", c);) {
        if (is_group_opener(c))
            skip_bracketed(s);
        else
            s->next++;
    }
    if (s->next == start)
        fail_expected(s, "a value");
    return (StringView){start, (int)(s->next - start)};
}
