#include "client/symbols/runtime.h"

#include <string.h>

/* The end of a name, or the suffix of a copy that the compiler has made. */
#define END "($|[.](part|cold|constprop|isra|lto_priv|llvm))"

/*
 * These patterns find runtimes that are linked statically or inlined. They name functions and not
 * short prefixes, because a program may well have an mi_open or a core::Engine of its own.
 */
static const char services[] =
	/* The C allocator, also under the prefixes of glibc, jemalloc, tcmalloc and mimalloc. */
	"^(__libc_|__|je_|_rjem_|tc_|mi_(heap_)?|x|g_(try_)?)?"
	"((m|c|z|v|pv|re)alloc(0?(_n)?|array|_aligned|_small)|[mr]allocx|s?dallocx|c?free"
	"|(posix_)?memalign|aligned_alloc|strn?dup)" END
	"|^operator (new|delete)|^(tc|mi)_(new|delete)|^TCMallocInternal"
	/* Their slow paths, which malloc jumps to without leaving a frame, and their set-up. */
	"|^(je_|_rjem_|tcmalloc::|_mi_(malloc_generic|heap_|process_)|mi_process_)"
	"|^(malloc_default|free_default|malloc_init_hard\\w*|jemalloc_constructor)" END
	"|^ggc_(internal_(cleared_)?alloc|realloc)$|^CRYPTO_(m|z|re)alloc$"
	"|^_?Py(Mem|Object)_(Raw)?(Malloc|Calloc|Realloc|Free)$"
	"|^(__rustc::)?__(rust|rdl|rg)_(alloc|realloc|dealloc)"
	/* The C library's memory, string and file functions. */
	"|^(__libc_|__|_IO_(new_)?|__isoc[0-9]+_)?"
	"(w?mem(set|cpy|pcpy|move|cmp|r?chr)|bzero|st[rp]n?(cpy|cat|len|cmp|casecmp|r?chr|str)"
	"|v?(f|s|sn|as|d)?printf|v?[fs]?scanf|f?(puts|gets)|f(open|read|write|close|flush)"
	"|get(line|delim)|p?(read|write)v?|recv(from|msg)?|(open|read)dir|mmap|fork|setlocale"
	"|pthread_create)(64)?(" END "|_(chk|sse|ssse|avx|evex|erms))"
	"|^__(mem(set|cpy|move|chr)|strlen)_"
	"(generic|a?simd|nosimd|sve|mops|mte|zva|a64fx|thunderx|falkor|kunpeng|emag|oryon)";

static const char runtimes[] =
	/* C, and the way from the entry point to main and back. */
	"^(_start|_init|_fini|start_thread|_*clone3?|exit|__run_exit_handlers|call_(init|fini)"
	"|frame_dummy|(de)?register_tm_clones|__do_global_dtors_aux|__restore_rt|_*qsort(_r)?"
	"|msort_with_tmp|sysmalloc(_mmap)?|malloc_consolidate|ptmalloc_init|tcache_init|_*s?brk"
	"|init_cacheinfo|(init|update)_cpu_features|handle_(intel|amd)|intel_check_word)" END
	"|^(__libc_|__GI_|_IO_|_dl_|_nl_|_int_(malloc|free|realloc|memalign)|__pthread_|__tunable)"
	"|^(__register_frame_info|__ctype_init|__internal_atexit|__lll_|do_tunable_)|@plt$"
	/* What arm64 adds to those, its atomic operations, and the linker's stubs for far calls. */
	"|^(thread_start|call_weak_fn|__wrap_main|init_have_lse_atomics|__kernel_rt_sigreturn)$"
	"|^__aarch64_(cas|swp|ld(add|clr|eor|set)|sync_cache)|^__\\w+_veneer$|^__AArch64\\w+Thunk_"
	/* C++. */
	"|^(std|__gnu_cxx|__cxxabiv1)::|^(__cxa_|__gxx_|_Unwind_)"
	/* Rust. A trait's method goes by its type or, if that has no path, by the trait. */
	"|^(<[<[(&*]*(mut |const |dyn )*|<[^:]* as )?(std::|hashbrown::|(core|alloc)::"
	"(alloc|array|borrow|boxed|cell|char|clone|cmp|collections|convert|ffi|fmt|hash|intrinsics"
	"|iter|mem|num|ops|option|panic|panicking|ptr|raw_vec|rc|result|slice|str|string|sync|vec)::)"
	/* Go. */
	"|^runtime[./]|^_rt0_|^internal/(runtime/|bytealg[.]|abi[.]|cpu[.]|chacha8rand[.])";

static const char *file_name(const PfObject *object)
{
	const char *slash = strrchr(object->name, '/');

	return slash ? slash + 1 : object->name;
}

bool pf_is_library(const PfObject *object, const char *stem)
{
	const char *name = object && object->type == PF_OBJECT_FILE ? file_name(object) : "";

	if (!g_str_has_prefix(name, stem))
		return false;
	name += strlen(stem);
	return g_str_has_prefix(name, ".so") || (name[0] == '-' && g_ascii_isdigit(name[1]));
}

bool pf_is_loader(const PfObject *object)
{
	const char *name = object ? file_name(object) : "";

	return g_str_has_prefix(name, "ld-linux") || g_str_has_prefix(name, "ld-musl") ||
	       pf_is_library(object, "ld");
}

bool pf_is_runtime_object(const PfObject *object)
{
	static const char *const stems[] = { "libc",	   "libm",	"libdl",     "librt",
					     "libpthread", "libgcc_s",	"libstdc++", "libc++",
					     "libc++abi",  "libunwind", "libatomic" };
	static const char *const prefixes[] = { "libjemalloc",	"libtcmalloc", "libmimalloc",
						"libtbbmalloc", "libsnmalloc", "libstd-" };

	if (!object || object->type != PF_OBJECT_FILE)
		return object &&
		       (object->type == PF_OBJECT_KERNEL || object->type == PF_OBJECT_SPECIAL);

	const char *name = file_name(object);

	for (size_t i = 0; i < G_N_ELEMENTS(stems); i++)
		if (pf_is_library(object, stems[i]))
			return true;
	for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
		if (g_str_has_prefix(name, prefixes[i]))
			return true;
	return pf_is_loader(object);
}

bool pf_is_runtime_source(const char *path)
{
	return strstr(path, "/include/c++/") || strstr(path, "/lib/gcc/") ||
	       strstr(path, "/lib/clang/") ||
	       (strstr(path, "/include/") && strstr(path, "/bits/")) ||
	       g_str_has_prefix(path, "/rustc/") || g_str_has_prefix(path, "/rust/deps/");
}

PfRole pf_function_role(const char *name)
{
	static GRegex *service, *runtime;

	if (!service) {
		service = g_regex_new(services, G_REGEX_RAW, 0, NULL);
		runtime = g_regex_new(runtimes, G_REGEX_RAW, 0, NULL);
	}
	if (g_regex_match(service, name, 0, NULL))
		return PF_ROLE_SERVICE;
	return g_regex_match(runtime, name, 0, NULL) ? PF_ROLE_RUNTIME : PF_ROLE_PROGRAM;
}
