/*
 * The weights of a DeepSpeed ZeRO checkpoint, as its zero_to_fp32.py joins them. They are kept as
 * flat F32 vectors, of which each rank has a part. For the parameters a and b of one group:
 *
 *                    rank 0     rank 1     rank 2
 *   stages 1, 2     a a a a    a b b b    b - - -      The group is flattened, and then cut.
 *   stage 3         a a b b    a a b b    a - - -      Each parameter is cut, and padded.
 */
#ifndef WF_ASSEMBLE_ZERO_H
#define WF_ASSEMBLE_ZERO_H

#include "core/formats/pytorch/zero.h"

struct wf_zero_checkpoint {
    struct wf_zero_file *partitions; /* one for each rank */
    struct wf_zero_file *modules;    /* the same in stage 3, and else only one */
    size_t ranks;
    size_t module_count;
};

/* Lists the weights in `model`, which has adopted the files' models. Errors name a file. */
bool wf_zero_assemble(struct wf_model *model, const struct wf_zero_checkpoint *checkpoint,
                      struct wf_error *error);

#endif
