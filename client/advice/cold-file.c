#include <sys/mman.h>

#include "client/advice/by-file.h"
#include "client/advice/finders.h"

typedef struct {
	PfFaultSet waits;   /* its major faults */
	PfFaultSet follows; /* the minor faults of reads since the first of those */
	uint64_t read_pages;
	uint64_t mapped_bytes; /* of its largest mapping */
	bool has_code;
	bool is_written;
} File;

/* The files that are better read beforehand than mapped whole. They make one finding. */
typedef struct {
	PfAdviceContext *context;
	PfFaultSet waits;
	uint64_t read_pages;
	int64_t count;
} Others;

static void see_change(void *state, PfAdviceContext *context G_GNUC_UNUSED, const PfChange *change)
{
	const PfObject *object = change->start.object;

	if (change->type == PF_CHANGE_MAP && change->value & PROT_EXEC && object) {
		File *file = pf_by_file_get(state, object, sizeof(File));

		file->has_code = true;
	}
}

static bool concerns(const PfFault *fault)
{
	return fault->data.object && fault->data.object->type == PF_OBJECT_FILE &&
	       fault->reason != PF_REASON_USERFAULTFD;
}

static bool claim(void *state, PfAdviceContext *context, const PfFault *fault)
{
	const PfObject *object = fault->data.object;
	const bool waits = fault->kind == PF_KIND_DISK;
	File *file = waits ? pf_by_file_get(state, object, sizeof(File))
			   : pf_by_file_find(state, object);

	if (!file)
		return false;
	file->is_written |= fault->access == PF_ACCESS_WRITE;
	file->read_pages += MAX(fault->read_pages, waits);
	if (fault->range)
		file->mapped_bytes = MAX(file->mapped_bytes, fault->range->mapping->bytes);
	if (waits)
		return pf_claim(&file->waits, context, fault);
	return !file->has_code && fault->access == PF_ACCESS_READ &&
	       fault->reason == PF_REASON_FIRST_TOUCH && pf_claim(&file->follows, context, fault);
}

/* To map it all in one call pays only if the program reads most of it anyway. */
static bool add_if_read_whole(PfAdviceContext *context, const File *file)
{
	const uint64_t read_bytes = file->read_pages * context->page_bytes;

	if (file->has_code || file->is_written || !file->mapped_bytes ||
	    read_bytes < file->mapped_bytes / 2)
		return false;

	g_auto(PfFaultSet) reads = { 0 };

	pf_fault_set_merge(&reads, &file->waits);
	pf_fault_set_merge(&reads, &file->follows);

	PfFinding *finding = pf_finding_add(context, &reads);

	if (!finding)
		return false;

	g_autofree char *code = pf_fault_set_subject(&reads);

	finding->avoidable = reads.faults;
	finding->why = g_strdup_printf(
		"%s was not in the page cache, and %s waited for the disk %s times to read %s of it.",
		finding->where, code, pf_format_grouped(reads.major).text,
		pf_format_bytes(read_bytes).text);
	finding->remedy =
		g_strdup("call madvise with MADV_POPULATE_READ on the mapping (Linux 5.14 "
			 "or later). It reads the file in large pieces, unless "
			 "MADV_RANDOM is set.");
	finding->price = g_strdup_printf("The call waits for all %s, which must fit in memory.",
					 pf_format_bytes(file->mapped_bytes).text);
	return true;
}

static void judge_file(void *entry, void *data)
{
	const File *file = entry;
	Others *others = data;

	if (!file->waits.faults || add_if_read_whole(others->context, file))
		return;
	pf_fault_set_merge(&others->waits, &file->waits);
	others->read_pages += file->read_pages;
	others->count++;
}

static void add_others(PfAdviceContext *context, const Others *others)
{
	PfFinding *finding = pf_finding_add(context, &others->waits);

	if (!finding)
		return;

	g_autofree char *code = pf_fault_set_subject(&others->waits);
	g_autofree char *rest = g_strdup_printf(
		" and %s were", pf_format_count(others->count - 1, "other file").text);

	finding->why = g_strdup_printf(
		"%s%s not in the page cache, and %s waited for the disk to read at least %s.",
		finding->where, others->count > 1 ? rest : " was", code,
		pf_format_bytes(others->read_pages * context->page_bytes).text);
	finding->remedy = g_strdup_printf(
		"read %s before the program needs %s",
		others->count > 1 ? "the files that 'pfctl report --major --by file' lists"
				  : "the file",
		others->count > 1 ? "them, as in" : "it");
	pf_finding_add_command(finding, (const char *[]){ "cat", finding->where, NULL },
			       " >/dev/null");
	finding->price = g_strdup("All of a file is read and cached, also what is never used. The "
				  "major faults become minor ones.");
}

static void finish(void *state, PfAdviceContext *context)
{
	Others others = { .context = context };

	pf_by_file_each(state, judge_file, &others);
	add_others(context, &others);
	pf_fault_set_clear(&others.waits);
}

static void clear_file(void *entry)
{
	File *file = entry;

	pf_fault_set_clear(&file->waits);
	pf_fault_set_clear(&file->follows);
}

static void clear(void *state)
{
	pf_by_file_clear(state, clear_file);
}

const PfFinder pf_cold_file_finder = {
	.id = "cold-file",
	.brief = "a mapped file is read from disk, piece by piece",
	.why = "A fault on a page that is not in the page cache waits for the disk. Readahead helps "
	       "only if the program goes through the file in order.",
	.evidence = "Major faults on a file's pages that are not known to have been reclaimed.",
	.remedy = "If the program reads most of the mapping, call madvise with MADV_POPULATE_READ. "
		  "Otherwise read the file before the program needs it.",
	.price = "The whole file is read, and must fit in memory.",
	.state_size = sizeof(PfByFile),
	.see_change = see_change,
	.concerns = concerns,
	.claim = claim,
	.finish = finish,
	.clear = clear,
};
