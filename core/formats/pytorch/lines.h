/* The opcodes whose operand is a line of text. Protocol 0 has no others that take an operand. */
#ifndef WF_PYTORCH_LINES_H
#define WF_PYTORCH_LINES_H

#include "core/formats/pytorch/machine.h"

/* Skips a line of any length. */
bool wf_line_skip(struct wf_machine *machine);

/* Each of these reads its own lines, and ignores the operand. */
wf_opcode wf_line_integer;       /* INT, LONG */
wf_opcode wf_line_float;         /* FLOAT */
wf_opcode wf_line_quoted;        /* STRING */
wf_opcode wf_line_unicode;       /* UNICODE */
wf_opcode wf_line_global;        /* GLOBAL, with two lines */
wf_opcode wf_line_remember;      /* PUT */
wf_opcode wf_line_recall;        /* GET */
wf_opcode wf_line_persistent_id; /* PERSID */

#endif
