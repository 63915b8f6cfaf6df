/* SentencePiece's tokenizer.model, which is the protobuf message ModelProto. */
#include "core/convert/tokenizer/read/readers.h"
#include "core/io/protobuf.h"

enum tag {
    MODEL_PIECE = WF_BYTES(1),
    MODEL_TRAINER = WF_BYTES(2),
    MODEL_NORMALIZER = WF_BYTES(3),

    PIECE_TEXT = WF_BYTES(1),
    PIECE_SCORE = WF_FIXED32(2),
    PIECE_TYPE = WF_VARINT(3),

    TRAINER_MODEL_TYPE = WF_VARINT(3),
    TRAINER_TREAT_WHITESPACE_AS_SUFFIX = WF_VARINT(24),

    NORMALIZER_PRECOMPILED_CHARSMAP = WF_BYTES(2),
    NORMALIZER_ADD_DUMMY_PREFIX = WF_VARINT(3),
    NORMALIZER_REMOVE_EXTRA_WHITESPACES = WF_VARINT(4),
    NORMALIZER_ESCAPE_WHITESPACES = WF_VARINT(5),
};

/* Takes one field of a message: its tag, and the bytes of its value, or the first of a varint. */
static bool take_field(struct wf_str *message, uint64_t *tag, struct wf_str *value)
{
    uint64_t numbers[2] = {0};
    const char *start = NULL;
    for (int i = 0; i < ((numbers[0] & 7) == 0 || (numbers[0] & 7) == 2 ? 2 : 1); i++) {
        start = message->data;
        for (unsigned shift = 0, byte = 0x80; byte & 0x80; shift += 7) {
            if (message->bytes == 0 || shift > 63)
                return false;
            byte = (uint8_t)message->data[0];
            numbers[i] |= (uint64_t)(byte & 0x7f) << shift;
            *message = wf_str_from(*message, 1);
        }
    }
    *tag = numbers[0];
    uint64_t bytes = (*tag & 7) == 2 ? numbers[1] : (*tag & 7) == 5 ? 4 : (*tag & 7) == 1 ? 8 : 0;
    if (bytes > message->bytes)
        return false;
    *value = (*tag & 7) == 0 ? (struct wf_str){start, 1} : (struct wf_str){message->data, bytes};
    *message = wf_str_from(*message, bytes);
    return true;
}

/* The types are GGUF's. */
static bool read_piece(struct wf_tokenizer *tokenizer, struct wf_str piece, struct wf_error *error)
{
    struct wf_str text = wf_str_of(""), value;
    float score = 0;
    uint8_t type = WF_TOKEN_NORMAL;
    for (uint64_t tag; take_field(&piece, &tag, &value);) {
        text = tag == PIECE_TEXT ? value : text;
        score = tag == PIECE_SCORE ? wf_load_f32(value.data) : score;
        type = tag == PIECE_TYPE ? (uint8_t)value.data[0] : type;
    }
    uint32_t id = tokenizer->vocabulary.count;
    if (type < WF_TOKEN_NORMAL || type > WF_TOKEN_BYTE)
        return wf_fail(error, "token %u has no known type", id);
    if (!wf_vocabulary_put(&tokenizer->vocabulary, id, text, error))
        return false;
    wf_buffer_add(&tokenizer->scores, &score, sizeof score);
    wf_buffer_add(&tokenizer->sentencepiece.types, &type, sizeof type);
    wf_token_set_flags(tokenizer, id, wf_flags_of_type(type));
    return true;
}

static void read_trainer(struct wf_sentencepiece *model, struct wf_str trainer)
{
    struct wf_str value;
    model->algorithm = WF_PIECES_UNIGRAM;
    for (uint64_t tag; take_field(&trainer, &tag, &value);) {
        if (tag == TRAINER_MODEL_TYPE)
            model->algorithm = (uint8_t)wf_min((uint8_t)value.data[0], WF_PIECES_OTHER);
        if (tag == TRAINER_TREAT_WHITESPACE_AS_SUFFIX && value.data[0])
            model->marks_word_starts = false;
    }
}

static void read_normalizer(struct wf_tokenizer *tokenizer, struct wf_str normalizer)
{
    struct wf_sentencepiece *model = &tokenizer->sentencepiece;
    struct wf_str value;
    for (uint64_t tag; take_field(&normalizer, &tag, &value);) {
        if (tag == NORMALIZER_PRECOMPILED_CHARSMAP) {
            struct wf_buffer copy = {0};
            wf_buffer_add(&copy, value.data, value.bytes);
            model->charsmap = wf_tokenizer_keep(tokenizer, &copy);
        }
        if (tag == NORMALIZER_ADD_DUMMY_PREFIX)
            model->adds_space = value.data[0];
        if (tag == NORMALIZER_REMOVE_EXTRA_WHITESPACES)
            model->merges_spaces = value.data[0];
        if (tag == NORMALIZER_ESCAPE_WHITESPACES && !value.data[0])
            model->marks_word_starts = false;
    }
}

bool wf_read_sentencepiece(struct wf_tokenizer *tokenizer, struct wf_buffer *text,
                           struct wf_error *error)
{
    struct wf_sentencepiece *model = &tokenizer->sentencepiece;
    struct wf_str rest = {text->data, text->bytes}, value;
    model->adds_space = model->merges_spaces = model->marks_word_starts = true;
    do {
        uint64_t tag;
        bool has_pieces = tokenizer->vocabulary.count > 0;
        if (!take_field(&rest, &tag, &value) || (!has_pieces && tag != MODEL_PIECE))
            return wf_fail(error, has_pieces ? "it is cut short or damaged"
                                             : "it is not a model of SentencePiece");
        if (tag == MODEL_PIECE && !read_piece(tokenizer, value, error))
            return false;
        if (tag == MODEL_TRAINER)
            read_trainer(model, value);
        if (tag == MODEL_NORMALIZER)
            read_normalizer(tokenizer, value);
    } while (rest.bytes > 0);
    return (!model->types.failed && !tokenizer->scores.failed) || wf_fail_memory(error);
}
