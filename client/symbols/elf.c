#include "client/symbols/elf.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct PfElf {
	Dwfl *session;
	Dwfl_Module *module;
	Elf *file;
	GElf_Addr bias;
	char version[80];
	GArray *segments; /* GElf_Phdr, of PT_LOAD */
	GArray *symbols;
	GStringChunk *names;
};

PfElf *pf_elf_open(int fd, const char *path)
{
	static const Dwfl_Callbacks callbacks = { .find_debuginfo = dwfl_standard_find_debuginfo,
						  .section_address = dwfl_offline_section_address };
	g_autoptr(PfElf) elf = g_new0(PfElf, 1);
	char magic[SELFMAG];
	size_t count = 0;
	struct stat info;

	if (fstat(fd, &info) < 0 || pread(fd, magic, SELFMAG, 0) != SELFMAG ||
	    memcmp(magic, ELFMAG, SELFMAG) != 0)
		return NULL;

	const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	g_snprintf(elf->version, sizeof(elf->version), "%lx %lx %lx.%lx", info.st_dev, info.st_ino,
		   info.st_ctim.tv_sec, info.st_ctim.tv_nsec);
	elf->session = dwfl_begin(&callbacks);
	elf->module = dwfl_report_elf(elf->session, path, path, copy, 0, true);
	if (!elf->module) {
		close(copy);
		return NULL;
	}
	dwfl_report_end(elf->session, NULL, NULL);
	elf->file = dwfl_module_getelf(elf->module, &elf->bias);
	if (!elf->file || elf_getphdrnum(elf->file, &count) < 0)
		return NULL;
	elf->segments = g_array_new(FALSE, FALSE, sizeof(GElf_Phdr));
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr segment;

		if (gelf_getphdr(elf->file, (int)i, &segment) && segment.p_type == PT_LOAD)
			g_array_append_val(elf->segments, segment);
	}
	return g_steal_pointer(&elf);
}

void pf_elf_free(PfElf *elf)
{
	if (!elf)
		return;
	dwfl_end(elf->session);
	if (elf->segments)
		g_array_unref(elf->segments);
	if (elf->symbols) {
		g_array_unref(elf->symbols);
		g_string_chunk_free(elf->names);
	}
	g_free(elf);
}

const char *pf_elf_version(const PfElf *elf)
{
	return elf->version;
}

char *pf_elf_build_id(PfElf *elf)
{
	const unsigned char *bits = NULL;
	GElf_Addr address;
	const int length = dwfl_module_build_id(elf->module, &bits, &address);
	GString *hex = g_string_new(NULL);

	for (int i = 0; i < length; i++)
		g_string_append_printf(hex, "%02x", bits[i]);
	return g_string_free(hex, FALSE);
}

bool pf_elf_has_section(PfElf *elf, const char *name)
{
	size_t strings = 0;
	GElf_Shdr header;

	elf_getshdrstrndx(elf->file, &strings);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf->file, section));)
		if (gelf_getshdr(section, &header) &&
		    g_strcmp0(elf_strptr(elf->file, strings, header.sh_name), name) == 0)
			return true;
	return false;
}

Elf *pf_elf_file(const PfElf *elf)
{
	return elf->file;
}

Dwfl_Module *pf_elf_module(const PfElf *elf)
{
	return elf->module;
}

bool pf_elf_is_stripped(PfElf *elf)
{
	/*
	 * Recognise a dynamic symbol table by its few local symbols: the null symbol, and perhaps
	 * one for a section.
	 */
	return !pf_elf_has_section(elf, ".symtab") &&
	       dwfl_module_getsymtab_first_global(elf->module) <= 2;
}

/* Also limits *size to the segment. */
static bool find_offset(const PfElf *elf, GElf_Addr address, uint64_t *offset, uint64_t *size)
{
	for (guint i = 0; i < elf->segments->len; i++) {
		const GElf_Phdr *segment = &g_array_index(elf->segments, GElf_Phdr, i);
		const uint64_t within = address - elf->bias - segment->p_vaddr;

		if (within < segment->p_memsz) {
			*offset = segment->p_offset + within;
			*size = MIN(*size, segment->p_memsz - within);
			return true;
		}
	}
	return false;
}

static int by_offset_then_rank(const void *a, const void *b)
{
	const PfElfSymbol *x = a, *y = b;
	const size_t x_marks = strspn(x->name, "_"), y_marks = strspn(y->name, "_");

	if (x->offset != y->offset)
		return x->offset < y->offset ? -1 : 1;
	if (x->is_label != y->is_label)
		return x->is_label ? -1 : 1;
	if (x->is_global != y->is_global)
		return x->is_global ? 1 : -1;
	if (x_marks != y_marks)
		return x_marks < y_marks ? 1 : -1;
	return strcmp(y->name, x->name);
}

static uint64_t rest_of_code_section(Elf *file, GElf_Word index, GElf_Addr from)
{
	GElf_Shdr header;

	if (!gelf_getshdr(elf_getscn(file, index), &header) || !(header.sh_flags & SHF_EXECINSTR))
		return 0;
	return header.sh_size - MIN(from - header.sh_addr, header.sh_size);
}

static void add_symbol(PfElf *elf, int index, bool stripped)
{
	GElf_Sym entry;
	GElf_Addr address;
	GElf_Word section;
	Elf *file = NULL;
	const char *name = dwfl_module_getsym_info(elf->module, index, &entry, &address, &section,
						   &file, NULL);

	if (!name || !*name || section == SHN_UNDEF || section == SHN_ABS ||
	    section == (GElf_Word)-1)
		return;

	const int type = GELF_ST_TYPE(entry.st_info);
	const char *version = strchr(name, '@');
	PfElfSymbol symbol = {
		.name = version ? g_string_chunk_insert_len(elf->names, name, version - name)
				: name,
		.size = entry.st_size,
		.address = address - elf->bias,
		.type = (uint8_t)type,
		.is_global = GELF_ST_BIND(entry.st_info) != STB_LOCAL,
		.is_label = entry.st_size == 0,
	};

	if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_OBJECT && type != STT_NOTYPE)
		return;
	/*
	 * Assembly often gives its symbols no size. Such code is taken to end at the next symbol,
	 * but only if the file has its full symbol table.
	 */
	if (symbol.is_label && !stripped)
		symbol.size = rest_of_code_section(file, section, entry.st_value);
	if (symbol.size && find_offset(elf, address, &symbol.offset, &symbol.size))
		g_array_append_val(elf->symbols, symbol);
}

const GArray *pf_elf_symbols(PfElf *elf)
{
	if (elf->symbols)
		return elf->symbols;

	const int count = dwfl_module_getsymtab(elf->module);
	const bool stripped = pf_elf_is_stripped(elf);

	elf->symbols = g_array_new(FALSE, FALSE, sizeof(PfElfSymbol));
	elf->names = g_string_chunk_new(4096);
	for (int i = 1; i < count; i++)
		add_symbol(elf, i, stripped);
	g_array_sort(elf->symbols, by_offset_then_rank);
	return elf->symbols;
}
