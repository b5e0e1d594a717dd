// Built twice, with different names, to be loaded one after the other at the same address.
#include <cstddef>

namespace NAMESPACE
{
struct Writer {
	static void fill(char *start, std::size_t pages)
	{
		for (std::size_t i = 0; i < pages; i++)
			start[i * 4096] = 1;
	}

	static void fill(char *start)
	{
		fill(start, 0);
	}
};
} // namespace NAMESPACE

extern "C" void plugin_run(char *start, std::size_t pages)
{
	NAMESPACE::Writer::fill(start);
	NAMESPACE::Writer::fill(start, pages);
}
