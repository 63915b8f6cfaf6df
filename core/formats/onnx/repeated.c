#include "core/formats/onnx/repeated.h"

#include "core/ops/read.h"

#include <inttypes.h>

#define ENTRIES_PER_MARK 4096

/*
 * The position of every 4096th entry, which the first read to pass it notes. Threads that race
 * store equal values, so no lock is needed.
 */
struct mark {
    _Atomic uint64_t offset; /* 0 until it is known; it is stored after `field_end` */
    _Atomic uint64_t field_end;
};

struct index {
    struct wf_onnx_entries entries;
    uint32_t number; /* the protobuf field number */
    struct mark marks[];
};

struct scan {
    struct wf_wire wire;
    struct index *index;
    struct wf_field field;
    uint64_t end;
    uint64_t next; /* the index of the next entry */
};

/* Advances to the next field that holds entries. Returns false if there is none. */
static bool find_entry(struct scan *scan)
{
    uint32_t number = scan->index->number;
    uint32_t fixed_bytes = scan->index->entries.fixed_bytes;
    uint32_t unpacked = fixed_bytes == 8   ? WF_FIXED64(number)
                        : fixed_bytes == 4 ? WF_FIXED32(number)
                                           : WF_VARINT(number);
    while (wf_wire_next(&scan->wire, &scan->field, scan->end))
        if (scan->field.tag == unpacked ||
            (scan->field.tag == WF_BYTES(number) && wf_field_bytes(&scan->field) > 0))
            return true;
    return false;
}

static bool miscounted(struct scan *scan, const char *how)
{
    return !scan->wire.failed &&
           wf_wire_require(&scan->wire, wf_fail(scan->wire.error,
                                                "damaged: it holds %s values than the %" PRIu64
                                                " that its shape needs",
                                                how, scan->index->entries.count));
}

static uint64_t take_entry(struct scan *scan)
{
    struct wf_wire *wire = &scan->wire;
    if (scan->next % ENTRIES_PER_MARK == 0 && !wire->failed) {
        struct mark *mark = &scan->index->marks[scan->next / ENTRIES_PER_MARK];
        mark->field_end = scan->field.end;
        mark->offset = wf_stream_offset(&wire->stream);
    }
    scan->next++;
    if (!wf_wire_is_within(wire, scan->field.end)) {
        if (!find_entry(scan))
            return miscounted(scan, "fewer");
        if (scan->field.tag == WF_VARINT(scan->index->number))
            return scan->field.varint;
    }
    return wf_wire_number(wire, scan->index->entries.fixed_bytes, scan->field.end);
}

static void seek_entry(struct scan *scan, uint64_t entry)
{
    const struct mark *marks = scan->index->marks;
    uint64_t known = entry / ENTRIES_PER_MARK;
    while (marks[known].offset == 0)
        known--;
    wf_stream_seek(&scan->wire.stream, marks[known].offset);
    scan->field.end = marks[known].field_end;
    for (scan->next = known * ENTRIES_PER_MARK; scan->next < entry && !scan->wire.failed;)
        take_entry(scan);
}

static bool read_raw(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                     uint64_t offset, size_t bytes, void *out, struct wf_error *error)
{
    const struct wf_tensor *fields = tensor->inputs[0];
    struct scan scan = {.wire.error = error,
                        .index = (struct index *)tensor->op_data,
                        .end = fields->offset + fields->raw_bytes};
    wf_stream_over_file(&scan.wire.stream, fields->source, fields->source->bytes);
    scan.wire.stream.cancel = decoder->cancel;

    /* A group is the fewest entries that fill whole bytes. */
    struct wf_onnx_entries entries = scan.index->entries;
    uint32_t group_entries = entries.bits == 6 ? 4 : 1;
    uint32_t group_bytes = group_entries * entries.bits / 8;
    uint64_t mask = UINT64_MAX >> (64 - entries.bits);
    seek_entry(&scan, offset / group_bytes * group_entries);

    uint8_t *next = out, *end = next + bytes;
    for (uint64_t skip = offset % group_bytes; next < end && !scan.wire.failed; skip = 0) {
        uint64_t group = 0;
        for (uint32_t i = 0; i < group_entries && scan.next < entries.count; i++)
            group |= (take_entry(&scan) & mask) << i * entries.bits;
        for (uint64_t i = skip; i < group_bytes && next < end; i++)
            *next++ = (uint8_t)(group >> 8 * i);
    }
    if (scan.next == entries.count &&
        (wf_wire_is_within(&scan.wire, scan.field.end) || find_entry(&scan)))
        miscounted(&scan, "more");
    return !scan.wire.failed || wf_fail_in(error, "%s: tensor %s", fields->source->path,
                                           WF_ESCAPED(tensor->name.stored));
}

/* Reading the last byte checks the number of entries, and sets every mark for later reads. */
static bool check_f32(const struct wf_decoder *decoder, const struct wf_tensor *tensor,
                      struct wf_error *error)
{
    return read_raw(decoder, tensor, tensor->raw_bytes - 1, 1, &(uint8_t){0}, error);
}

static const struct wf_op op = {.read_raw = read_raw, .check_f32 = check_f32};

void wf_repeated_decode(struct wf_onnx *onnx, struct wf_tensor *tensor, uint32_t number,
                        struct wf_onnx_entries entries)
{
    uint64_t marks = wf_divide_up(entries.count, ENTRIES_PER_MARK);
    struct index *index = wf_onnx_alloc(onnx, sizeof *index + marks * sizeof(struct mark));
    struct wf_tensor *fields = wf_onnx_alloc(onnx, sizeof *fields);
    if (!index || !fields)
        return;
    *fields = (struct wf_tensor){.name = tensor->name,
                                 .source = tensor->source,
                                 .offset = tensor->offset,
                                 .raw_bytes = tensor->raw_bytes};
    index->entries = entries;
    index->number = number;
    index->marks[0].offset = index->marks[0].field_end = fields->offset;

    tensor->raw_bytes = wf_divide_up(entries.count * entries.bits, 8);
    tensor->source = NULL;
    tensor->op = &op;
    tensor->op_data = index;
    const struct wf_tensor *input = fields;
    wf_wire_require(&onnx->wire,
                    wf_model_set_inputs(onnx->model, tensor, &input, 1, onnx->wire.error));
}
