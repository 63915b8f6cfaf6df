/*
 * Reads a large JSON text once, from its start to its end, and builds no tree. It is for the
 * vocabulary and merges of a tokenizer, which as a tree take ten times their bytes and a second.
 *
 * The first failure ends every loop, so that a parser checks `failed` once, at the end.
 */
#ifndef WF_JSON_SCANNER_H
#define WF_JSON_SCANNER_H

#include "core/base/base.h"

/* Strings are unescaped in place, so the scanner changes the text, and they point into it. */
struct wf_json_scanner {
    char *next;
    char *end;
    bool is_at_first; /* a container was just entered, so no comma is due */
    bool failed;
};

struct wf_json_scanner wf_json_scanner_over(char *text, size_t bytes);

/* If the next value begins with `bracket`, which is { or [, this enters it and returns true. */
bool wf_json_scan_enter(struct wf_json_scanner *scanner, char bracket);

/* Whether the container has another element. If not, this leaves it. */
bool wf_json_scan_element(struct wf_json_scanner *scanner);

/* The same for an object. The member's value is next. */
bool wf_json_scan_member(struct wf_json_scanner *scanner, struct wf_str *name);

struct wf_str wf_json_scan_string(struct wf_json_scanner *scanner);

/* Moves past a value of any kind, and returns its text unchanged and unchecked. */
struct wf_str wf_json_scan_value(struct wf_json_scanner *scanner);

#endif
