/* A library whose constructor touches the region. */
#include <sys/mman.h>

#include "tests/workloads/stacks/frames.h"
#include "tests/workloads/workload.h"

FRAME static void library_touch(void)
{
	*(volatile char *)REGION = 1;
}

FRAME __attribute__((constructor)) static void construct(void)
{
	/* If it is preloaded, main has not mapped the region yet. */
	must(mmap(REGION, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		  0) == REGION,
	     "mmap");
	library_touch();
	STAY();
}
