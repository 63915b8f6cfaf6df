#include "core/formats/ggml/legacy_table.h"

/* clang-format off */

static const struct wf_legacy_container containers[] = {
    /* name  magic  version  scores  alignment  quant.  holds */
    {"ggml", "lmgg",   0,    false,      1,       0,     WF_LEGACY_TEXT | WF_LEGACY_AUDIO_IMAGE},
    {"ggmf", "fmgg",   1,    true,       1,       0,     WF_LEGACY_TEXT},
    {"ggjt", "tjgg",   1,    true,      32,       0,     WF_LEGACY_TEXT},
    {"ggjt", "tjgg",   2,    true,      32,       1,     WF_LEGACY_TEXT},
    {"ggjt", "tjgg",   3,    true,      32,       2,     WF_LEGACY_TEXT},
    {"ggla", "algg",   1,    false,     32,       0,     WF_LEGACY_ADAPTER},
};

#define KEY(name)                    "hparams." #name
#define INT(name)                    {WF_FIELD_INT, KEY(name), {0}}
#define FLAG(name)                   {WF_FIELD_FLAG, KEY(name), {0}}
#define FTYPE                        {WF_FIELD_FTYPE, KEY(ftype), {0}}
#define AGAIN(earlier)               {WF_FIELD_AGAIN, NULL, {KEY(earlier)}}
#define HEADS(name, width)           {WF_FIELD_HEADS, KEY(name), {KEY(width)}}
#define HEAD_SIZE(name)              {WF_FIELD_HEAD_SIZE, KEY(name), {KEY(n_embd), KEY(n_head)}}
#define FLOAT(name)                  {WF_FIELD_FLOAT, KEY(name), {0}}
#define TEXT(name)                   {WF_FIELD_TEXT, KEY(name), {0}}
#define INTS(name, count)            {WF_FIELD_INTS, KEY(name), {KEY(count)}}
#define FLOATS(name, count)          {WF_FIELD_FLOATS, KEY(name), {KEY(count)}}
#define MATRIX(name, rows, columns)  {WF_FIELD_FLOATS, KEY(name), {KEY(rows), KEY(columns)}}
#define LAYERS(name, count)          {WF_FIELD_LAYERS, KEY(name), {KEY(count)}}
#define TOKENS                       {WF_FIELD_TOKENS, NULL, {KEY(n_vocab)}}
#define SCORED_TOKENS                {WF_FIELD_SCORED_TOKENS, NULL, {KEY(n_vocab)}}
#define COUNTED_TOKENS               {WF_FIELD_COUNTED_TOKENS, NULL, {0}}
#define GPT4ALL_TOKENS               {WF_FIELD_GPT4ALL_TOKENS, NULL, {KEY(n_vocab)}}

static const struct wf_legacy_family families[] = {
    {"llama", WF_LEGACY_TEXT, "tok_embeddings.",
     {INT(n_vocab), INT(n_embd), INT(n_mult), HEADS(n_head, n_embd), INT(n_layer),
      HEAD_SIZE(n_rot),
      FTYPE, TOKENS}},
    {"llama", WF_LEGACY_TEXT, "tok_embeddings.",
     {INT(n_vocab), INT(n_embd), INT(n_mult), HEADS(n_head, n_embd), INT(n_layer),
      HEAD_SIZE(n_rot),
      FTYPE, GPT4ALL_TOKENS}},
    {"gpt2", WF_LEGACY_TEXT, "model/", /* and StarCoder */
     {INT(n_vocab), INT(n_ctx), INT(n_embd), HEADS(n_head, n_embd), INT(n_layer),
      FTYPE, AGAIN(n_vocab), TOKENS}},
    {"gptj", WF_LEGACY_TEXT, "transformer.",
     {INT(n_vocab), INT(n_ctx), INT(n_embd), HEADS(n_head, n_embd), INT(n_layer), INT(n_rot),
      FTYPE, AGAIN(n_vocab), TOKENS}},
    {"gptneox", WF_LEGACY_TEXT, "gpt_neox.", /* and Dolly */
     {INT(n_vocab), INT(n_ctx), INT(n_embd), HEADS(n_head, n_embd), INT(n_layer), INT(n_rot),
      FLAG(par_res),
      FTYPE, TOKENS}},
    {"gptneox", WF_LEGACY_TEXT, "gpt_neox.", /* without par_res */
     {INT(n_vocab), INT(n_ctx), INT(n_embd), HEADS(n_head, n_embd), INT(n_layer), INT(n_rot),
      FTYPE, TOKENS}},
    {"mpt", WF_LEGACY_TEXT, "transformer.",
     {INT(d_model), INT(max_seq_len), HEADS(n_heads, d_model), INT(n_layers), INT(n_vocab),
      FLOAT(alibi_bias_max), FLOAT(clip_qkv),
      FTYPE, TOKENS}},
    {"replit", WF_LEGACY_TEXT, "transformer.",
     {INT(d_model), INT(max_seq_len), HEADS(n_heads, d_model), INT(n_layers), INT(n_vocab),
      FTYPE, SCORED_TOKENS}},
    {"bloom", WF_LEGACY_TEXT, "tok_embeddings.",
     {INT(n_vocab), INT(n_embd), INT(n_mult), HEADS(n_head, n_embd), INT(n_layer),
      FTYPE, TOKENS}},
    {"falcon", WF_LEGACY_TEXT, "transformer.",
     {INT(n_vocab), INT(n_embd), HEADS(n_head, n_embd), INT(n_head_kv), INT(n_layer),
      FTYPE, TOKENS}},

    {"whisper", WF_LEGACY_AUDIO_IMAGE, "encoder.",
     {INT(n_vocab), INT(n_audio_ctx), INT(n_audio_state), INT(n_audio_head), INT(n_audio_layer),
      INT(n_text_ctx), INT(n_text_state), INT(n_text_head), INT(n_text_layer), INT(n_mels),
      FTYPE, AGAIN(n_mels), INT(n_fft), MATRIX(mel_filters, n_mels, n_fft), COUNTED_TOKENS}},
    {"parakeet", WF_LEGACY_AUDIO_IMAGE, "encoder.",
     {INT(n_vocab), INT(n_audio_ctx), INT(n_audio_state), INT(n_audio_head), INT(n_audio_layer),
      INT(n_mels),
      FTYPE, INT(n_fft), INT(subsampling_factor), INT(n_subsampling_channels), INT(n_conv_kernel),
      INT(n_pred_dim), INT(n_pred_layers), INT(n_tdt_durations), INT(n_max_tokens),
      AGAIN(n_mels), INT(n_freqs), MATRIX(mel_filters, n_mels, n_freqs),
      INT(n_window), FLOATS(window, n_window), INTS(tdt_durations, n_tdt_durations),
      COUNTED_TOKENS}},
    {"silero", WF_LEGACY_AUDIO_IMAGE, "_model.",
     {TEXT(model_type), INT(version_major), INT(version_minor), INT(version_patch),
      INT(window_size), INT(context_size),
      INT(n_encoder_layers), LAYERS(encoder_layers, n_encoder_layers),
      INT(lstm_input_size), INT(lstm_hidden_size), INT(final_conv_in), INT(final_conv_out)}},
    {"sam", WF_LEGACY_AUDIO_IMAGE, "image_encoder.",
     {INT(n_enc_state), INT(n_enc_layer), INT(n_enc_head), INT(n_enc_out_chans), INT(n_pt_embd),
      FTYPE}},

    {"", WF_LEGACY_ADAPTER, "layers.", /* A LoRA file does not name its architecture. */
     {INT(r), INT(alpha)}},
};

/* clang-format on */

const struct wf_legacy_container *wf_legacy_container_at(size_t index)
{
    return index < WF_COUNT(containers) ? &containers[index] : NULL;
}

const struct wf_legacy_family *wf_legacy_family_at(size_t index)
{
    return index < WF_COUNT(families) ? &families[index] : NULL;
}
