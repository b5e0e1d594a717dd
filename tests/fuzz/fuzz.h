#pragma once

#include <stddef.h>
#include <stdint.h>

/* libFuzzer's entry point. Without libFuzzer, replay.c calls it. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
