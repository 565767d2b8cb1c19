/* What the subjects of the mutation test share. Each runs a small part of the bundled firmware. */
#ifndef SUBJECT_H
#define SUBJECT_H

#include <stddef.h>
#include <stdint.h>

/* What the guards of faults read: a public input, and a fresh random word. */
uint32_t command, dice;

/* `message` has 16 bytes, `coins` 32 and `out` 64. The subject's own file gives the key's. */
void subject(uint32_t *key, const uint32_t *message, uint32_t *coins, uint32_t *out);

#endif
