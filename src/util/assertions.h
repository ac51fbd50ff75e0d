/*
 * assertions.h
 *	  Assertions that can be enabled on a server which was built without them.
 *
 * Packaged servers have no assertions, so PostgreSQL's Assert() would never run in our tests.
 * These are on if the server's are, or with "make COPT=-DSTREAMEXT_ASSERTIONS".  Their
 * conditions are compiled either way, and so cannot go stale.
 */
#ifndef STREAMEXT_UTIL_ASSERTIONS_H
#define STREAMEXT_UTIL_ASSERTIONS_H

#if defined(USE_ASSERT_CHECKING) || defined(STREAMEXT_ASSERTIONS)
#define ASSERTIONS_ENABLED true
#else
#define ASSERTIONS_ENABLED false
#endif

/* Crashes the server if a condition fails.  An error could be caught and retried, unseen. */
#define StreamAssert(condition)                                                                    \
	do                                                                                             \
	{                                                                                              \
		if (ASSERTIONS_ENABLED && !(condition))                                                    \
			elog(PANIC, "failed assertion \"%s\" at %s:%d", #condition, __FILE__, __LINE__);       \
	} while (0)

/* Asserts that a struct which holds only function pointers has none that is NULL. */
#define StreamAssertAllMethods(methods) StreamAssert(has_all_methods(methods, sizeof(*(methods))))

/* The test behind StreamAssertAllMethods(). */
static inline bool
has_all_methods(const void *methods, size_t size)
{
	void (*method)(void);

	for (size_t offset = 0; offset < size; offset += sizeof(method))
	{
		memcpy((void *) &method, (const char *) methods + offset, sizeof(method));
		if (method == NULL)
			return false;
	}
	return true;
}

#endif
