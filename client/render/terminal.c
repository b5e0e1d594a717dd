#include "client/render/terminal.h"

#include <curses.h>
#include <glib.h>
#include <signal.h>
#include <term.h>
#include <termios.h>
#include <unistd.h>

static const int fatal_signals[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGILL,	 SIGTRAP, SIGABRT,
				     SIGBUS,  SIGFPE,  SIGUSR1, SIGSEGV, SIGUSR2, SIGPIPE,
				     SIGALRM, SIGTERM, SIGXCPU, SIGXFSZ };

static struct {
	SCREEN *screen;
	FILE *keyboard;
	struct termios modes;
	char farewell[256]; /* what endwin would send, which a signal handler may not call */
	size_t farewell_size;
	struct sigaction before[NSIG];
} terminal;

static void take_signal(int number, siginfo_t *info, void *context)
{
	struct sigaction *before = &terminal.before[number];

	if ((number == SIGINT || number == SIGTERM) && before->sa_handler != SIG_DFL &&
	    (before->sa_flags & SA_SIGINFO)) {
		before->sa_sigaction(number, info, context);
		*before = (struct sigaction){ .sa_handler = SIG_DFL };
		return;
	}
	(void)!write(STDOUT_FILENO, terminal.farewell, terminal.farewell_size);
	tcsetattr(STDOUT_FILENO, TCSANOW, &terminal.modes);
	sigaction(number, before, NULL);
	(void)raise(number);
}

static void catch_signals(void)
{
	const struct sigaction ours = { .sa_sigaction = take_signal,
					.sa_flags = SA_SIGINFO | SA_RESTART };

	for (size_t i = 0; i < G_N_ELEMENTS(fatal_signals); i++) {
		const int number = fatal_signals[i];

		sigaction(number, NULL, &terminal.before[number]);
		if (terminal.before[number].sa_handler != SIG_IGN)
			sigaction(number, &ours, NULL);
	}
}

static void release_signals(void)
{
	for (size_t i = 0; i < G_N_ELEMENTS(fatal_signals); i++) {
		const int number = fatal_signals[i];
		struct sigaction now;

		if (sigaction(number, NULL, &now) == 0 && now.sa_sigaction == take_signal)
			sigaction(number, &terminal.before[number], NULL);
	}
}

static int add_to_farewell(int byte)
{
	if (terminal.farewell_size < sizeof(terminal.farewell))
		terminal.farewell[terminal.farewell_size++] = (char)byte;
	return byte;
}

bool pf_terminal_open(void)
{
	if (tcgetattr(STDOUT_FILENO, &terminal.modes) < 0)
		return false;
	/* Standard input may be a pipe that is meant for a launched command. */
	terminal.keyboard = fopen("/dev/tty", "re");
	if (!terminal.keyboard)
		return false;
	/* This comes first, or ncurses would set handlers of its own. */
	catch_signals();
	terminal.screen = newterm(NULL, stdout, terminal.keyboard);
	if (!terminal.screen || !cursor_address) {
		pf_terminal_close();
		return false;
	}

	const char *const farewells[] = { exit_attribute_mode, cursor_normal, keypad_local,
					  exit_ca_mode };

	for (size_t i = 0; i < G_N_ELEMENTS(farewells); i++)
		if (farewells[i])
			tputs(farewells[i], 1, add_to_farewell);
	cbreak();
	noecho();
	nodelay(stdscr, TRUE);
	keypad(stdscr, TRUE);
	set_escdelay(25);
	curs_set(0);
	return true;
}

void pf_terminal_close(void)
{
	if (!terminal.keyboard)
		return;
	if (terminal.screen) {
		endwin();
		delscreen(g_steal_pointer(&terminal.screen));
	}
	/* ncurses leaves its handlers behind, and they would use the screen. */
	(void)signal(SIGTSTP, SIG_DFL);
	(void)signal(SIGWINCH, SIG_DFL);
	release_signals();
	(void)fclose(g_steal_pointer(&terminal.keyboard));
}
