/*
 * start_early.c
 *	  A library that starts a preloaded AddressSanitizer before all other libraries.
 *
 * Otherwise the first malloc() starts it.  In a server with LDAP that comes from within
 * newlocale(), whose lock is then left in a state that hangs the next setlocale().
 */
extern void start_sanitizer(void) __asm__("__asan_init");

/* Runs when the library is loaded. */
__attribute__((constructor)) static void
start_early(void)
{
	start_sanitizer();
}
