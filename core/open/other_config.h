/* --config, which gives a checkpoint the config, tokenizer and other side files of another. */
#ifndef WF_OTHER_CONFIG_H
#define WF_OTHER_CONFIG_H

#include "core/open/stage.h"

/* Whether the config fits is left to core/convert/fit.h, since later steps may change it. */
wf_stage wf_apply_config;

#endif
