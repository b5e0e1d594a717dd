/* One x86 instruction, decoded by Capstone and reduced to what the search for exits asks. */
#pragma once

#include "common/exits.h"

typedef enum {
	PF_FLOW_NEXT,
	PF_FLOW_PADDING, /* a no-op, such as fills the space before an aligned label */
	PF_FLOW_CALL,
	PF_FLOW_JUMP,
	PF_FLOW_COUNTED_JUMP, /* loop and jrcxz, whose condition is not in the flags */
	PF_FLOW_INDIRECT_JUMP,
	PF_FLOW_RETURN,
	PF_FLOW_STOP,
} PfFlow;

typedef struct {
	uint64_t address;
	uint32_t size;
	PfFlow flow;
	uint64_t target;    /* of a direct call or jump, or 0 */
	uint64_t operand;   /* a fixed address that it names as data, or 0 */
	PfExit exit;	    /* a jump's condition, and where an indirect one's target is */
	bool is_switch;	    /* the compiler has marked this jump as staying in its function */
	const char *hazard; /* what it is, if a probe would change its effect; or NULL */
} PfInstruction;

typedef struct PfDecoder PfDecoder;

/* NULL if Capstone was built without x86. */
PfDecoder *pf_decoder_new(bool is_32_bit);
void pf_decoder_free(PfDecoder *decoder);
/* False if the bytes are no instruction that Capstone knows, or one that is longer than `size`. */
bool pf_decode_instruction(PfDecoder *decoder, const uint8_t *bytes, size_t size, uint64_t address,
			   PfInstruction *instruction);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PfDecoder, pf_decoder_free)
