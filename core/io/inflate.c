/*
 * Deflate can only be read forwards. So a read leaves its decoder idle for the next sequential
 * read. It also saves copies of the decoder at evenly spaced *access points*, from which any other
 * read can start.
 */
#include "core/io/inflate.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <zlib.h>

/* A decoder takes about 40 KiB. */
#define MAX_IDLE 32
#define MAX_POINTS_IN_FILE 1024
#define MIN_SPAN_BYTES WF_MIB

#define STAGE_BYTES (64 * WF_KIB)
#define INPUT_SLACK_BYTES 1024 /* room for the header of a deflate block */

/* A step's output is still in the processor's cache when its CRC is computed. */
#define MAX_STEP_BYTES (256 * WF_KIB)

struct decoder {
    z_stream zlib; /* zlib points into this struct, so it must not move. */
    const struct member *member;
    uint64_t consumed;
    uint64_t position;
    uLong crc; /* of all output so far */
};

/* A read that waits or is under way. */
struct request {
    struct member *member;
    uint64_t offset;
    uint64_t end;
    LIST_ENTRY(request) in_list;
};

struct wf_inflater {
    size_t members;
    pthread_mutex_t lock; /* It also guards the access points of the members. */
    pthread_cond_t request_ended;
    LIST_HEAD(, request) requests;
    struct decoder *idle[MAX_IDLE]; /* some are NULL */
    size_t next_evicted;
};

struct member {
    struct wf_source source;
    struct wf_inflater *inflater;
    struct wf_deflated deflated;
    const char *_Atomic damage; /* what a read found wrong with the data, or NULL */
    uint64_t span_bytes;
    size_t point_count;              /* how many access points have been saved so far */
    struct decoder *access_points[]; /* one at the end of each span; immutable once saved */
};

static void *allocate(void *unused, uInt count, uInt bytes)
{
    (void)unused;
    return malloc((size_t)count * bytes);
}

static void release(void *unused, void *memory)
{
    (void)unused;
    free(memory);
}

static void free_decoder(struct decoder *decoder)
{
    if (decoder)
        inflateEnd(&decoder->zlib);
    free(decoder);
}

/* Returns a copy of `original`, or if that is NULL, a decoder at the member's start. */
static struct decoder *new_decoder(const struct member *member, struct decoder *original,
                                   struct wf_error *error)
{
    struct decoder *decoder = malloc(sizeof *decoder);
    if (decoder) {
        *decoder = original
                       ? *original
                       : (struct decoder){{.zalloc = allocate, .zfree = release}, .member = member};
        if ((original ? inflateCopy(&decoder->zlib, &original->zlib)
                      : inflateInit2(&decoder->zlib, -MAX_WBITS)) == Z_OK)
            return decoder;
    }
    free(decoder);
    wf_error_set_memory(error);
    return NULL;
}

/* Returns whether a running read will leave its decoder between `start` and this read's offset. */
static bool is_worth_waiting(const struct request *request, uint64_t start)
{
    const struct request *other;
    LIST_FOREACH(other, &request->member->inflater->requests, in_list)
    if (other->member == request->member && other->end > start && other->end <= request->offset)
        return true;
    return false;
}

/* Returns the slot of the idle decoder closest before the read, from `start` on; or NULL. */
static struct decoder **find_idle(const struct request *request, uint64_t start)
{
    struct decoder **best = NULL;
    for (size_t i = 0; i < MAX_IDLE; i++) {
        struct decoder **place = &request->member->inflater->idle[i];
        if (*place && (*place)->member == request->member && (*place)->position >= start &&
            (*place)->position <= request->offset) {
            best = place;
            start = (*place)->position;
        }
    }
    return best;
}

/* Registers the read, and returns the decoder that is closest before its offset; or NULL. */
static struct decoder *begin(struct request *request, const struct wf_cancel *cancel,
                             struct wf_error *error)
{
    struct member *member = request->member;
    struct wf_inflater *inflater = member->inflater;
    struct decoder *point = NULL;
    struct decoder *idle = NULL;
    bool ok = true;
    pthread_mutex_lock(&inflater->lock);
    LIST_INSERT_HEAD(&inflater->requests, request, in_list);
    while (ok) {
        uint64_t spans = wf_min(request->offset / member->span_bytes, member->point_count);
        struct decoder **place = find_idle(request, spans * member->span_bytes);
        if (!is_worth_waiting(request, place ? (*place)->position : spans * member->span_bytes)) {
            point = spans > 0 ? member->access_points[spans - 1] : NULL;
            if (place) {
                idle = *place;
                *place = NULL;
            }
            break;
        }
        ok = wf_cancel_wait(cancel, &inflater->request_ended, &inflater->lock, error);
    }
    pthread_mutex_unlock(&inflater->lock);
    return idle || !ok ? idle : new_decoder(member, point, error);
}

/* Unregisters the read. A reusable decoder is kept for the next read, and any other is freed. */
static void end(struct request *request, struct decoder *decoder, bool is_reusable)
{
    struct wf_inflater *inflater = request->member->inflater;
    pthread_mutex_lock(&inflater->lock);
    if (is_reusable) {
        size_t place = 0;
        while (place < MAX_IDLE && inflater->idle[place])
            place++;
        if (place == MAX_IDLE)
            place = inflater->next_evicted++ % MAX_IDLE;
        struct decoder *evicted = inflater->idle[place];
        inflater->idle[place] = decoder;
        decoder = evicted;
    }
    LIST_REMOVE(request, in_list);
    pthread_cond_broadcast(&inflater->request_ended);
    pthread_mutex_unlock(&inflater->lock);
    free_decoder(decoder);
}

static bool add_access_point(struct member *member, struct decoder *decoder, struct wf_error *error)
{
    bool ok = true;
    pthread_mutex_lock(&member->inflater->lock);
    if (decoder->position / member->span_bytes > member->point_count) {
        member->access_points[member->point_count] = new_decoder(member, decoder, error);
        ok = member->access_points[member->point_count] != NULL;
        member->point_count += ok;
    }
    pthread_mutex_unlock(&member->inflater->lock);
    return ok;
}

static bool check_intact(const struct wf_source *source, struct wf_error *error)
{
    const struct member *member = (const struct member *)source;
    const struct wf_source *outer = member->deflated.packed.source;
    const char *damage = member->damage;
    if (!damage)
        return !outer->ops->check_intact || outer->ops->check_intact(outer, error);
    return wf_fail(error,
                   "damaged: the deflated data from byte %" PRIu64 " on cannot be unpacked: %s",
                   member->deflated.packed.offset, damage);
}

/* Damage shows some way after its place, so any byte of the member may be wrong. */
static bool fail_damaged(struct member *member, const char *problem, struct wf_error *error)
{
    member->damage = problem; /* zlib's messages are constants too. */
    return check_intact(&member->source, error);
}

/* Inflates some of the next `room` bytes, from the input that the decoder has. */
static bool step(struct member *member, struct decoder *decoder, uint8_t *out, size_t room,
                 struct wf_error *error)
{
    z_stream *zlib = &decoder->zlib;
    uInt input_bytes = zlib->avail_in;
    zlib->next_out = out;
    zlib->avail_out = (uInt)room;
    int status = inflate(zlib, Z_NO_FLUSH);
    size_t made = room - zlib->avail_out;
    decoder->consumed += input_bytes - zlib->avail_in;
    decoder->position += made;
    decoder->crc = crc32(decoder->crc, out, (uInt)made);

    if (status == Z_MEM_ERROR)
        return wf_fail_memory(error);
    if (decoder->position == member->deflated.bytes)
        return decoder->crc == member->deflated.crc ||
               fail_damaged(member, "its checksum is wrong", error);
    if (status != Z_OK)
        return fail_damaged(member, zlib->msg ? zlib->msg : "it ends early", error);
    return decoder->position % member->span_bytes != 0 || add_access_point(member, decoder, error);
}

static bool serve(const struct request *request, struct decoder *decoder, uint8_t *out,
                  const struct wf_cancel *cancel, struct wf_error *error)
{
    struct member *member = request->member;
    struct wf_range packed = member->deflated.packed;
    uint8_t input[STAGE_BYTES];
    uint8_t skipped[STAGE_BYTES];
    decoder->zlib.avail_in = 0;
    while (decoder->position < request->end) {
        uint64_t position = decoder->position;
        if (decoder->zlib.avail_in == 0) {
            size_t bytes = (size_t)wf_min(wf_min(sizeof input, packed.bytes - decoder->consumed),
                                          request->end - position + INPUT_SLACK_BYTES);
            if (!wf_source_read(packed.source, packed.offset + decoder->consumed, bytes, input,
                                cancel, error))
                return false;
            decoder->zlib.next_in = input;
            decoder->zlib.avail_in = (uInt)bytes;
        }
        bool skips = position < request->offset;
        uint64_t room = skips ? wf_min(request->offset - position, sizeof skipped)
                              : wf_min(request->end - position, MAX_STEP_BYTES);
        room = wf_min(room, member->span_bytes - position % member->span_bytes);
        if (!step(member, decoder, skips ? skipped : out + (position - request->offset),
                  (size_t)room, error))
            return false;
    }
    return true;
}

static bool read_member(const struct wf_source *source, uint64_t offset, size_t bytes, void *out,
                        const struct wf_cancel *cancel, struct wf_error *error)
{
    if (!check_intact(source, error))
        return false;
    if (bytes == 0)
        return true;
    struct request request = {(struct member *)source, offset, .end = offset + bytes};
    struct decoder *decoder = begin(&request, cancel, error);
    bool ok = decoder && serve(&request, decoder, out, cancel, error);
    end(&request, decoder, ok && request.end < source->bytes);
    return ok;
}

static void close_member(struct wf_source *source)
{
    struct member *member = (struct member *)source;
    struct wf_inflater *inflater = member->inflater;
    for (size_t i = 0; i < member->point_count; i++)
        free_decoder(member->access_points[i]);
    free(member);
    if (--inflater->members > 0)
        return;
    for (size_t i = 0; i < MAX_IDLE; i++)
        free_decoder(inflater->idle[i]);
    pthread_cond_destroy(&inflater->request_ended);
    pthread_mutex_destroy(&inflater->lock);
    free(inflater);
}

static struct wf_inflater *new_inflater(void)
{
    struct wf_inflater *inflater = calloc(1, sizeof *inflater);
    if (inflater) {
        pthread_mutex_init(&inflater->lock, NULL);
        pthread_cond_init(&inflater->request_ended, NULL);
    }
    return inflater;
}

struct wf_source *wf_inflate_open(struct wf_inflater **inflater, struct wf_deflated deflated,
                                  struct wf_error *error)
{
    static const struct wf_source_ops ops = {
        .read = read_member, .check_intact = check_intact, .close = close_member};

    /* The file's access points are shared among its members by their packed sizes. */
    uint64_t bytes_per_point = wf_divide_up(deflated.packed.source->bytes, MAX_POINTS_IN_FILE);
    uint64_t spans = 1 + deflated.packed.bytes / bytes_per_point;
    uint64_t span_bytes = wf_round_up(deflated.bytes / spans + 1, MIN_SPAN_BYTES);
    size_t access_points = (size_t)(deflated.bytes / span_bytes);
    struct member *member = calloc(1, sizeof *member + access_points * sizeof(struct decoder *));
    if (member && !*inflater)
        *inflater = new_inflater();
    if (!member || !*inflater) {
        free(member);
        wf_error_set_memory(error);
        return NULL;
    }
    wf_member_attach(&member->source, &ops, deflated.packed.source, deflated.bytes);
    member->inflater = *inflater;
    member->inflater->members++;
    member->deflated = deflated;
    member->span_bytes = span_bytes;
    member->source.seek_bytes = span_bytes + deflated.packed.source->seek_bytes;
    return &member->source;
}
