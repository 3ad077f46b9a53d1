// The lexer for HLO text. Every function first skips whitespace and comments.
#pragma once

#include "base/file.h"
#include "base/list.h"

// A substring of the source, not null-terminated.
typedef struct {
    const char *start;
    int length;
} StringView;

typedef struct {
    Context *ctx;
    Source source;
    const char *next;
    // Lines are counted lazily, continuing from the last position computed.
    const char *line_count_end, *line_start;
    int line;
} Scanner;

Scanner create_scanner(Context *ctx, Source source); // `source` must be null-terminated
Position get_token_position(Scanner *s);
[[noreturn]] void fail_at_token(Scanner *s, const char *format, ...) PRINTF_LIKE(2);
[[noreturn]] void fail_expected(Scanner *s, const char *expected);

char peek_after_whitespace(Scanner *s);

// Returns the first character of the next token, or '\0' at the end of the source.
static inline char peek_char(Scanner *s) {
    s->next += *s->next == ' ';
    return *s->next > ' ' && *s->next != '/' ? *s->next : peek_after_whitespace(s);
}

static inline bool consume_char(Scanner *s, char c) {
    bool found = peek_char(s) == c;
    s->next += found;
    return found;
}

static inline void expect_char(Scanner *s, char c) {
    if (!consume_char(s, c))
        fail_expected(s, (const char[]){'\'', c, '\'', '\0'});
}

static inline bool view_equals(StringView view, const char *word) {
    return __builtin_strlen(word) == (size_t)view.length && !__builtin_memcmp(view.start, word, view.length);
}

static inline const char *copy_string_view(const Scanner *s, StringView view) {
    return copy_string(s->ctx, view.start, (size_t)view.length);
}

// Consumes `text` if it comes next. A fast path: adjacent instructions often repeat a shape or metadata.
static inline bool consume_string_view(Scanner *s, StringView text) {
    bool found = text.length && text.length <= s->source.data + s->source.size - s->next &&
                 !__builtin_memcmp(s->next, text.start, text.length);
    s->next += found ? text.length : 0;
    return found;
}

bool is_at_end(Scanner *s);
bool consume_word(Scanner *s, const char *word);
bool consume_symbol(Scanner *s, const char *symbol); // such as "->"

StringView scan_word(Scanner *s);                       // letters, digits, '_', '.' and '-'; may be empty
StringView scan_name(Scanner *s, const char *expected); // a word with an optional '%' prefix
int64_t scan_integer(Scanner *s);
bool scan_boolean(Scanner *s);
const char *scan_string(Scanner *s); // unquoted and unescaped

// Iterates over a comma-separated list after its opening bracket:
// `for (bool first = true; advance_to_next_item(s, '}', &first);)`.
bool advance_to_next_item(Scanner *s, char close, bool *first);
IntList scan_integers(Scanner *s, char open, char close);

// Each returns the skipped text: a string or a balanced bracket group, and any attribute value.
StringView skip_bracketed(Scanner *s);
StringView skip_value(Scanner *s);
