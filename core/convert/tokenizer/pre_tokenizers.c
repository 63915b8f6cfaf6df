/*
 * The names are llama.cpp's. It adapts some regexes to its engine, and these are the originals.
 *
 * The tests confirm the rows in three ways: a published or tiny vocabulary gives its original's
 * ids, or text is cut as llama-tokenize cuts it (for those that go by letter case, ASCII text).
 * tiny_aya, cohere2moe, afmoe, pixtral and those that are newer than llama.cpp b9222 were only read
 * in its source.
 */
#include "core/convert/tokenizer/pre_tokenizers.h"

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define SIGNS " ?[^\\s\\p{L}\\p{N}]+"
#define SPACES "\\s+(?!\\S)|\\s+"
#define LINES_OR_SPACES "\\s*[\\r\\n]+|" SPACES
#define DIGIT "\\p{N}"
#define THREE_DIGITS "\\p{N}{1,3}"

#define GPT2 "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+|" SIGNS "|" SPACES
#define GPT4(number) CONTRACTION "|" LEAD "\\p{L}+|" number "|" SIGNS "[\\r\\n]*|" LINES_OR_SPACES
#define WORD_BY_CASE(upper, lower, ending)                                                         \
    LEAD upper "*" lower "+" ending "|" LEAD upper "+" lower "*" ending
#define BY_CASE(ending, number)                                                                    \
    WORD_BY_CASE(UPPER, LOWER, ending) "|" number "|" SIGNS "[\\r\\n/]*|" LINES_OR_SPACES
#define GPT4O BY_CASE(CONTRACTION "?", THREE_DIGITS)
#define THOUSANDS THREE_DIGITS "(?=(?:\\p{N}{3})*(?!\\p{N}))" /* grouped from the right */
#define BY_SCRIPT(ending)                                                                          \
    "[!-/:-@\\[-`{-~][A-Za-z]+|[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| "                      \
    "?[\\p{P}\\p{S}]+" ending
#define HAN_AND_KANA "[\\x{4e00}-\\x{9fa5}\\x{3040}-\\x{30ff}]+"
#define NOT_HAN(class) "[" class "&&[^\\p{Han}]]"
#define BLOOM " ?[^(\\s|[.,!?…。，、।۔،])]+"
#define DEEPSEEK_CJK "[\\x{4e00}-\\x{9fa5}\\x{800}-\\x{4e00}\\x{ac00}-\\x{d7ff}]+"
/* clang-format off */
#define DEEPSEEK_LETTERS \
    "A-Za-zµÀ-ÖØ-öø-ƺƼ-ƿǄ-ʓʕ-ʯͰ-ͳͶͷͻ-ͽͿΆΈ-ΊΌΎ-ΡΣ-ϵϷ-ҁҊ-ԯԱ-ՖႠ-ჅᎠ-Ᏽᏸ-ᏽᲐ-Ჺ" \
    "Ჽ-Ჿᴀ-ᴫᵫ-ᵷᵹ-ᶚḀ-ἕἘ-Ἕἠ-ὅὈ-Ὅὐ-ὗὙὛὝὟ-ώᾀ-ᾴᾶ-ᾼιῂ-ῄῆ-ῌῐ-ΐῖ-Ίῠ-Ῥῲ-ῴῶ-ῼℂℇℊ-ℓ" \
    "ℕℙ-ℝℤΩℨK-ℭℯ-ℴℹℼ-ℿⅅ-ⅉⅎↃↄⰀ-ⱻⱾ-ⳤⳫ-ⳮⳲⳳꙀ-ꙭꚀ-ꚛꜢ-ꝯꝱ-ꞇꞋ-ꞎꭰ-ꮿﬀ-ﬆﬓ-ﬗ" \
    "Ａ-Ｚａ-ｚ𐐀-𐑏𐒰-𐓓𐓘-𐓻𐲀-𐲲𐳀-𐳲𑢠-𑣟𞤀-𞥃"
/* clang-format on */

/* NOLINTBEGIN(bugprone-suspicious-missing-comma): regexes are joined from their parts */
static const struct wf_pre_tokenizer rows[] = {
    {"gpt-2 phi-2 jais trillion granite-docling gigachat a.x-4.0 mellum exaone4 roberta-bpe "
     "jina-es jina-de jina-v2-es jina-v2-de jina-v2-code jina-v1-en ",
     .splits = {GPT2}},
    {"mpt olmo modern-bert ", {GPT2}, .nfc = WF_NFC_SOMETIMES},
    {"smollm starcoder refact codeshell minerva-7b mellum2 exaone ", .splits = {DIGIT, GPT2}},
    {"command-r ", {DIGIT, GPT2}, .nfc = WF_NFC_SOMETIMES},
    {"falcon ", .splits = {"[\\p{P}$+<=>^~|`]+", GPT2, "[0-9][0-9][0-9]"}},
    {"llama-bpe llama3 llama-v3 falcon3 falcon-h1 midm-2.0 lfm2 jina-v5-nano ",
     {GPT4(THREE_DIGITS)},
     .ignores_merges = true,
     .adds_bos = true},
    {"glm4 glm5 ", {GPT4(THREE_DIGITS)}, .ignores_merges = true, .may_merge_anyway = true},
    {"dbrx smaug-bpe chatglm-bpe ", .splits = {GPT4(THREE_DIGITS)}},
    {"qwen2 deepseek-r1-qwen ", {GPT4(DIGIT)}, .nfc = WF_NFC_ALWAYS},
    {"stablelm2 hunyuan solar-open grok-2 megrez kormo f2llmv2 domyn-edge ",
     .splits = {GPT4(DIGIT)}},
    {"qwen35 ",
     {CONTRACTION "|" LEAD "[\\p{L}\\p{M}]+|" DIGIT
                  "| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" LINES_OR_SPACES},
     .nfc = WF_NFC_ALWAYS},
    {"seed-coder ",
     {CONTRACTION "|" LEAD "\\p{L}+|" DIGIT "| ?[^\\s\\p{L}\\p{N}\\r\\n]+|" LINES_OR_SPACES},
     .nfc = WF_NFC_SOMETIMES},
    {"bailingmoe bailingmoe2 llada-moe ",
     {CONTRACTION "|" LEAD "\\p{L}+|" DIGIT "|" SIGNS "[\\r\\n]*|\\s*[\\r\\n]|" SPACES},
     .nfc = WF_NFC_SOMETIMES},
    {"tekken pixtral nemotron-3.5-embed ",
     {BY_CASE("", DIGIT)},
     .ignores_merges = true,
     .adds_bos = true},
    {"tekken-num3 ",
     {BY_CASE("", THOUSANDS "|\\p{N}{1,2}")},
     .ignores_merges = true,
     .adds_bos = true},
    {"gpt-4o llama4 ", {GPT4O}, .ignores_merges = true, .may_merge_anyway = true},
    {"inkling2 granite-embed-multi-97m ", {GPT4O}, .ignores_merges = true},
    {"minimax-m2 kanana2 talkie ", {GPT4O}, .nfc = WF_NFC_SOMETIMES},
    {"tiny_aya cohere2moe ", .splits = {"\\d{1,3}(?=(?:\\d{3})*\\b)", GPT4O}},
    {"bloom poro-chat gpt3-finnish ", .splits = {BLOOM}},
    {"viking ", .splits = {BLOOM, DIGIT}},
    {"deepseek-coder ", .splits = {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", DEEPSEEK_CJK, DIGIT}},
    {"deepseek-llm ",
     .splits = {"[\\r\\n]", "\\s?[" DEEPSEEK_LETTERS "]+",
                "\\s?[!-/:-~\\x{ff01}-\\x{ff0f}\\x{ff1a}-\\x{ff5e}\\x{2018}-\\x{201f}"
                "\\x{3000}-\\x{3002}]+",
                "\\s+$", DEEPSEEK_CJK, DIGIT}},
    {"deepseek-v3 hunyuan-dense joyai-llm hy_v4 ",
     .splits = {THREE_DIGITS, HAN_AND_KANA, BY_SCRIPT("[\\r\\n]*|" LINES_OR_SPACES)}},
    {"spark2_5 ", .splits = {THREE_DIGITS, HAN_AND_KANA, BY_SCRIPT("|[\\r\\n]|" SPACES), DIGIT}},
    {"afmoe ",
     .splits = {THOUSANDS,
                "[\\x{4e00}-\\x{9fff}\\x{3400}-\\x{4dbf}\\x{8c48}-\\x{faff}\\x{3040}-\\x{30ff}"
                "\\x{ff65}-\\x{ff9f}\\x{2f00}-\\x{2fdf}\\x{e40}-\\x{eff}\\x{1780}-\\x{17ff}"
                "\\x{1000}-\\x{109f}\\x{1100}-\\x{11ff}]+",
                BY_SCRIPT("[\\r\\n]*|" LINES_OR_SPACES)}},
    {"flint ",
     .splits = {THREE_DIGITS, HAN_AND_KANA,
                WORD_BY_CASE(UPPER, LOWER,
                             CONTRACTION "?") "| ?[\\p{P}\\p{S}]+[\\r\\n]*|" LINES_OR_SPACES}},
    {"youtu ",
     {"[\\x{ac00}-\\x{d7a3}\\x{3131}-\\x{318e}]+|[\\x{ff01}\\x{2026}\\x{201c}\\x{201d}\\x{2018}"
      "\\x{2019}\\x{2014}\\x{ff1a}\\x{ff1b}\\x{ff0c}\\x{3001}-\\x{303f}\\x{fe30}-\\x{fe4f}]+"
      "|[\\x{3105}-\\x{312f}]+|" HAN_AND_KANA,
      BY_CASE(CONTRACTION "?", DIGIT)},
     .ignores_merges = true},
    {"kimi-k2 ", .splits = {"\\p{Han}+|" WORD_BY_CASE(
                     NOT_HAN(UPPER), NOT_HAN(LOWER),
                     CONTRACTION "?") "|" THREE_DIGITS "|" SIGNS "[\\r\\n]*|" LINES_OR_SPACES}},
    {"jais-2 ",
     .splits = {CONTRACTION "|" LEAD "\\p{L}+|" THREE_DIGITS "|" SIGNS "[\\r\\n]*|\\s*[\\r\\n]+|"
                            "(?:\\s{512}|\\s{256}|\\s{128}|\\s{64}|\\s{32}|\\s{16}|\\s{8}|\\s{4}|"
                            "\\s{1,2})(?!\\S)|\\s"}},
    {"exaone-moe ",
     {CONTRACTION "|" LEAD "\\p{L}\\p{M}*(?: ?\\p{L}\\p{M}*)*|" DIGIT "|" SIGNS
                  "[\\r\\n/]?|\\s*[\\r\\n]|" SPACES},
     .nfc = WF_NFC_SOMETIMES},
    {"k2-horizon ",
     .splits = {CONTRACTION "|" LEAD "[\\p{L}\\p{M}\\x{200c}\\x{200d}]+|" THREE_DIGITS "|" SIGNS
                            "[\\r\\n]*|" LINES_OR_SPACES}},
    {"ufakzeka ", .splits = {LEAD "\\p{L}+|" DIGIT "|" SIGNS "[\\r\\n]*|" LINES_OR_SPACES}},
    {"minicpm5 ", {THREE_DIGITS, GPT4("\\p{N}+")}, .ignores_merges = true},
    {"laguna ", .splits = {"\\n+", GPT4(DIGIT)}},
    {"chameleon ",
     {"<sentinel:[0-9]+>", "IMGIMG[A-I]{1,4}Z", "[\\t\\n]|    |  ", DIGIT, "[\\p{P}!-/:-@\\[-`{-~]",
      GPT2},
     .adds_bos = true},
    {"superbpe ", .splits = {"\\p{N}+", "\\d{1,3}(?=(?:\\d{3})*(?!\\d))"}},
    {"zonos3 ", .splits = {THREE_DIGITS "| ?[^\\s\\p{L}\\p{N}]{2,}[\\r\\n/]*| +(?!\\S)"}},
    {"gemma4 granite-embed-multi-311m ", .is_over_characters = true, .adds_bos = true},
    {"sarvam-moe domyn-small ", .is_over_characters = true},
};
/* NOLINTEND(bugprone-suspicious-missing-comma) */

const struct wf_pre_tokenizer *wf_pre_tokenizer_find(struct wf_str name)
{
    for (size_t i = 0; i < WF_COUNT(rows); i++)
        for (const char *word = rows[i].names; *word; word = strchr(word, ' ') + 1)
            if (wf_str_equal(name, (struct wf_str){word, strcspn(word, " ")}))
                return &rows[i];
    return NULL;
}

const struct wf_pre_tokenizer *wf_pre_tokenizer_at(size_t index)
{
    return index < WF_COUNT(rows) ? &rows[index] : NULL;
}
