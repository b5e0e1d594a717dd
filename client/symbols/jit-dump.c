/* The format is that of tools/perf/Documentation/jitdump-specification.txt in Linux. */
#include "client/symbols/jit-dump.h"

#include <string.h>
#include <sys/stat.h>

#include "common/fd.h"
#include "common/mapped-file.h"

enum {
	MAGIC = 0x4a695444,
	CODE_LOAD = 0,
	CODE_MOVE = 1,
	LONGEST_NAME = 1024,
};

typedef struct {
	uint32_t magic;
	uint32_t version;
	uint32_t size;
} FileHeader;

/* The start of a record. Kinds other than these two share only the first three fields. */
typedef struct {
	uint32_t kind;
	uint32_t size;
	uint64_t time;
	uint32_t pid;
	uint32_t tid;
	uint64_t virtual_address;
	union {
		struct {
			uint64_t address;
			uint64_t size;
			uint64_t index;
			char name[LONGEST_NAME]; /* the machine code follows its NUL */
		} load;
		struct {
			uint64_t from;
			uint64_t to;
			uint64_t size;
		} move;
	};
} Record;

struct PfJitDump {
	int fd;
	off_t offset;
};

/* The file is still being written, so only its inode tells that it is the right one. */
static int open_same_inode(const char *path, uint64_t inode)
{
	int fd = pf_open_regular(path);
	struct stat info;

	if (fd >= 0 && (fstat(fd, &info) < 0 || info.st_ino != inode))
		pf_close(&fd);
	return fd;
}

PfJitDump *pf_jit_dump_open(const PfObject *file, uint32_t pid)
{
	g_autofree char *in_own_root = g_strdup_printf("/proc/%u/root%s", pid, file->name);
	int fd = open_same_inode(file->name, file->inode);

	if (fd < 0)
		fd = open_same_inode(in_own_root, file->inode);
	if (fd < 0)
		return NULL;

	PfJitDump *dump = g_new0(PfJitDump, 1);

	dump->fd = fd;
	return dump;
}

void pf_jit_dump_free(PfJitDump *dump)
{
	if (dump)
		pf_close(&dump->fd);
	g_free(dump);
}

static void take_record(const Record *record, PfSymbolTable *table)
{
	if (record->kind == CODE_LOAD && *record->load.name) {
		pf_symbol_table_add(table, record->load.address, record->load.size,
				    record->load.name);
	} else if (record->kind == CODE_MOVE) {
		const PfSymbol *moved = pf_symbol_table_find(table, record->move.from);

		if (moved)
			pf_symbol_table_add(table, record->move.to, record->move.size, moved->name);
	}
}

void pf_jit_dump_read(PfJitDump *dump, PfSymbolTable *table)
{
	FileHeader header;
	struct stat info;

	/* The header may still be in the runtime's buffer when the file is mapped. */
	if (!dump->offset && pread(dump->fd, &header, sizeof(header), 0) == sizeof(header) &&
	    header.magic == MAGIC)
		dump->offset = header.size;
	if (!dump->offset || fstat(dump->fd, &info) < 0)
		return;
	while (dump->offset < info.st_size) {
		Record record = { 0 };

		/* The last byte stays 0, and ends a name that is longer. */
		if (pread(dump->fd, &record, sizeof(record) - 1, dump->offset) <
			    (ssize_t)offsetof(Record, pid) ||
		    record.size < offsetof(Record, pid) ||
		    record.size > info.st_size - dump->offset)
			return;
		if (record.size > offsetof(Record, load.name))
			take_record(&record, table);
		dump->offset += record.size;
	}
}
