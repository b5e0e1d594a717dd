pfctl(1)

# NAME

pfctl - explain, log and time a program's page faults

# SYNOPSIS

*pfctl* _COMMAND_ [_OPTION_...] [_TARGET_]

# TARGETS

_PID_
	The process, all its threads, and what it starts from now on, until it exits,
	Ctrl-C or *--duration*. Once the capture is armed, a line starting with
	"Tracing" goes to standard error. If the service has a watch of that process,
	or of the last holder of a free pid, the answer comes from it at once. Once a
	watch is stopped or interrupted, *--duration* starts a new capture instead.

*--* _COMMAND_ [_ARG_...]
	Run it with your identity, environment and terminal, until it exits. After
	*--duration* the result is printed, and pfctl waits for the command.

*-i*, *--input* _FILE_
	A recording made with *--save*. It needs no root and no daemon.

*--id* _ID_
	A capture in *pfctl list*.

# COMMANDS

*diff* _TARGET_
	The ledger: why ftrace, perf and getrusage count differently.

*faults* _TARGET_
	Every fault that either side saw, in order, as it happens.

*report* _TARGET_
	Where the faults come from. Without *--by*, an overview on one screen.

*compare* _BEFORE_ _AFTER_
	Two recordings, ordered by change in count; by file unless *--by* is given.

*export* *--format* folded|chrome|html _TARGET_
	Folded stacks for a flame graph, a trace for Perfetto, or one HTML page.

*latency* [_SCOPE_] _TARGET_
	How long the calls take or, with no scope, the faults.

*stat* _SCOPE_ _TARGET_
	What perf's counters read inside those calls only.

*watch* _PID_
	Have the service keep a capture. It returns once the capture is armed.

*list*, *stop* _PID_, *forget* _PID_
	Show the captures; end a watch and keep it; end it and delete it.

*explain* [_CAUSE_]
	The causes in the ledger.

*doctor*
	What this machine can trace, and how to get the rest. It fails if nothing.

# OPTIONS

*--json*
	A result for programs. A launched command's standard output then goes to
	standard error, as it does with *export*, unless *-o* is given.

*-o*, *--output* _FILE_
	Write the result there; - is standard output.

*--save* _FILE_
	Also keep the recording, with the symbol names that it needs.

*--socket* _PATH_
	The service's socket, which must then answer. With none named and no service,
	root gets a private daemon. If the daemon shows no sign of life for 2 seconds,
	pfctl says so, and after 10 it gives up. With a capture of its own under way,
	it waits until Ctrl-C instead.

*--help*, *--version*

## Capture

These are chosen when a capture starts. Asking a recording or a watch for what it
did not take is an error.

*--duration* _T_
	Stop after 500ms, 10s or 5m. A bare number is seconds.

*--buffer-size* _SIZE_
	Each side's ring on each CPU, from 4K to 1G. Rings that do not fit the
	available memory are refused, with a size that would.

*-g*, *--stacks*
	Kernel and user call stacks, by frame pointers. *--by stack* implies it.

*--latency*
	The time that each fault took. Folded stacks then carry nanoseconds.

*-a*, *--all-tasks*
	ftrace has no pid filter, like trace-cmd without -F. For root only.

*-l*, *--filter-function* _GLOB_
	Count the calls of these kernel functions. Up to 64 globs, 4096 functions.

*--perf-freq* _HZ_
	perf's side samples at this frequency, like plain perf record.

## View

One capture answers for every view.

*--ftrace-events* user|all
	page_fault_user only (the default), or page_fault_kernel too.

*--no-follow*
	ftrace sees the first thread only, like trace-cmd -F without -c.

*--perf-user-only*
	perf counts page-faults:u, as it does for an unprivileged user.

## Selecting faults

*--major*

*--kind* anonymous|page-cache|disk|swap|copy-on-write|refused|unknown

*--mapping* _GLOB_
	Matched against the whole path, and against its last part. "[heap]" works as
	it stands.

*--cause* _CAUSE_

## Reports

*--by* _KEY_[,_KEY_...]
	file, symbol, process, thread, kind or stack.

*--top* _N_
	This many rows. The default is 30, or 5 in the overview; JSON has them all.

## Scopes

Give one scope. With *-i* or *--id*, it is taken from the capture.

*--syscall* _NAME_

*--function* _NAME_
	A kernel function. For root only.

*--function* _NAME_ *-x*, *--binary* _BINARY_
	A function of a program or library. For root only.

*--allow-unwinding*
	Use a return probe, which is quicker than the probes on the function's exits.
	It replaces return addresses, and so can kill any process that maps the file,
	traced or not, if that uses exceptions, coroutines or a signal stack.

*-e*, *--event* _EVENT_[,_EVENT_...]
	For *stat*: up to 16 events, by perf's names. Without root, hardware events
	count user mode only, unless kernel.perf_event_paranoid is 1 or less.

# ENVIRONMENT

*PFDIFF_SOCKET*
	As *--socket*.

*DEBUGINFOD_URLS*
	Servers to ask for debug files.

*NO_COLOR*
	No colour on a terminal.

*TMPDIR*
	Where a private daemon keeps its nameless fault log.

# EXIT STATUS

0, 1 on failure, and 2 on bad usage. After a good capture of a command, that
command's status: 128+N for a signal, 126 if it cannot be run, 127 if it is not
found.

# EXAMPLES

	pfctl diff -- ls++
pfctl report -- python3 -c 0++
pfctl faults --major --mapping '\*.so\*' -- node -e 0++
pfctl stat --syscall read -- make -j8

# SEE ALSO

*pfdiffd*(8), *pfdiffd.conf*(5), *perf-record*(1), *trace-cmd-record*(1)
