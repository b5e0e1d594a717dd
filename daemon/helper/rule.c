#include "daemon/helper/rule.h"

#include <dwarf.h>
#include <stdlib.h>

#include "common/copy.h"

const PfArchitecture *pf_architecture(PfMachine machine)
{
	static const PfArchitecture architectures[PF_MACHINE_COUNT] = {
		[PF_MACHINE_X86_64] = { .word_bytes = 8, .sp = 7, .fp = 6, .ip = 16 },
		[PF_MACHINE_I386] = { .word_bytes = 4, .sp = 4, .fp = 5, .ip = 8 },
	};

	return &architectures[machine];
}

static PfLocation copy_expression(const Dwarf_Op *ops, size_t count)
{
	return (PfLocation){ 0, pf_memdup(ops, count * sizeof(*ops)), count };
}

/* libdw gives every rule as an expression. The usual ones are quicker as a plain offset. */
static PfLocation locate_register(const Dwarf_Op *ops, size_t count)
{
	if (count == 2 && ops[0].atom == DW_OP_call_frame_cfa && ops[1].atom == DW_OP_plus_uconst)
		return (PfLocation){ .offset = (int64_t)ops[1].number };
	return copy_expression(ops, count);
}

static bool locate_cfa(Dwarf_Frame *frame, const PfArchitecture *architecture, PfRule *rule)
{
	Dwarf_Op *ops = NULL;
	size_t count = 0;

	if (dwarf_frame_cfa(frame, &ops, &count) < 0 || count == 0)
		return false;
	if (count == 1 && ops[0].atom == DW_OP_bregx && ops[0].number <= architecture->ip) {
		rule->cfa_register = (uint8_t)ops[0].number;
		rule->cfa.offset = (int64_t)ops[0].number2;
	} else {
		rule->cfa = copy_expression(ops, count);
	}
	return true;
}

/* Unless a rule says otherwise, the caller's stack pointer is the CFA. */
static bool is_cfa_itself(const Dwarf_Op *ops, size_t count)
{
	return count == 2 && ops[0].atom == DW_OP_call_frame_cfa &&
	       ops[1].atom == DW_OP_stack_value;
}

static bool locate_registers(Dwarf_Frame *frame, const PfArchitecture *architecture, PfRule *rule)
{
	for (uint8_t number = 0; number <= architecture->ip; number++) {
		Dwarf_Op room[3], *ops = NULL;
		size_t count = 0;

		if (dwarf_frame_register(frame, number, room, &ops, &count) < 0)
			return false;
		/* Start-up code marks the outermost frame with an undefined return address. */
		if (count == 0 && number == architecture->ip) {
			rule->is_outermost = ops != NULL;
			return rule->is_outermost;
		}
		if (count && !(number == architecture->sp && is_cfa_itself(ops, count)))
			rule->saved[rule->saved_count++] =
				(PfSavedRegister){ number, locate_register(ops, count) };
	}
	return true;
}

PfRule *pf_rule_from_cfi(Dwarf_CFI *cfi, uint64_t address, const PfArchitecture *architecture)
{
	Dwarf_Frame *frame = NULL;

	if (!cfi || dwarf_cfi_addrframe(cfi, address, &frame) < 0)
		return NULL;

	PfRule *rule =
		g_malloc0(sizeof(PfRule) + (architecture->ip + 1U) * sizeof(PfSavedRegister));
	const bool usable =
		dwarf_frame_info(frame, NULL, NULL, &rule->is_signal_frame) == architecture->ip &&
		locate_cfa(frame, architecture, rule) &&
		locate_registers(frame, architecture, rule);

	free(frame);
	if (usable)
		return g_realloc(rule,
				 sizeof(PfRule) + rule->saved_count * sizeof(PfSavedRegister));
	pf_rule_free(rule);
	return NULL;
}

PfRule *pf_rule_from_go(const PfGoTable *table, uint64_t address,
			const PfArchitecture *architecture)
{
	PfGoFunction function;
	uint32_t bytes;

	if (!table || !pf_go_table_find(table, address, &function) ||
	    !pf_go_table_frame_bytes(table, &function, address, &bytes))
		return NULL;

	PfRule *rule = g_malloc0(sizeof(PfRule) + sizeof(PfSavedRegister));

	rule->is_outermost = function.is_outermost;
	rule->switches_stack = function.switches_stack;
	rule->cfa_register = architecture->sp;
	rule->cfa.offset = (int64_t)bytes + architecture->word_bytes;
	rule->saved[rule->saved_count++] =
		(PfSavedRegister){ architecture->ip, { .offset = -architecture->word_bytes } };
	return rule;
}

void pf_rule_free(PfRule *rule)
{
	if (!rule)
		return;
	for (size_t i = 0; i < rule->saved_count; i++)
		g_free((void *)rule->saved[i].location.ops);
	g_free((void *)rule->cfa.ops);
	g_free(rule);
}
