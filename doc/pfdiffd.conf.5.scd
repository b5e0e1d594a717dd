pfdiffd.conf(5)

# NAME

pfdiffd.conf - config of the pfdiff service

# DESCRIPTION

_/etc/pfdiff/pfdiffd.conf_ holds lines of _key_ = _value_. Every key is optional.
A comment runs from # or ; to the end of the line. Letter case in keys and units,
spaces, line ends and [section] lines make no difference. A key may stand only
once. The file may have 1M, and a line 4094 bytes.

Sizes take K, M, G or T, which are powers of 1024. Times take ms, s, m, h or d.

*pfdiffd --check-config* checks the file, and *systemctl reload pfdiffd* applies
it. A lowered limit binds new requests, and takes away nothing already held.

# KEYS

*group* = pfdiff
	Its members may trace their own processes.

*member_functions* = handle_mm_fault
	The kernel functions that members may count with *-l*: exact names, between
	spaces or commas. Each one slows every task that calls it while it is traced.

*buffer_size* = auto
	Each side's ring on each CPU, where pfctl gives no *--buffer-size*. auto is
	8M up to 16 CPUs, and halves as they double, down to 1M.

*retention* = 7d
	A watch is deleted this long after it has ended.

*message_size* = 64K
	One message from a client.

# LIMITS

Each has a key for one member, and a key for all users together, root included.

*captures_per_user* = 16, *captures* = 64
	Captures running at once. One that is no watch counts until its client lets go.

*watches_per_user* = 100, *watches* = 1000
	Watches kept, running or ended.

*connections_per_user* = 32, *connections* = 512
	Open connections. Root can always connect.

*threads_per_user* = 16384, *threads* = 65536
	Threads attached to. Those that start later do not count. A member also gets
	no more than half of what the daemon's file limit allows; see *pfctl doctor*.

*buffer_memory_per_user* = 2G, *buffer_memory* = 8G
	Kernel memory in rings. They must also fit the memory that is available; see
	*pfdiffd*(8).

*disk_per_user* = 2G, *disk* = 16G
	Fault logs. At the limit, or on a full disk, a log ends and says where, and
	the counts go on.

# SEE ALSO

*pfdiffd*(8), *pfctl*(1)
