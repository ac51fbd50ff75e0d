/*
 * guarded_palloc.c
 *	  Lets AddressSanitizer see the bounds and lifetimes of what the extension pallocs.
 *
 * A memory context cuts small chunks out of large blocks, within which the sanitizer
 * sees nothing.  A large chunk, though, gets a malloc() of its own, which pfree() and
 * a reset give back.  So the linker sends the extension's allocations here, where each
 * is made large and its excess poisoned.
 */
#include "postgres.h"

#include <sanitizer/asan_interface.h>

#include "nodes/memnodes.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#define LARGE_CHUNK (ALLOCSET_SEPARATE_THRESHOLD + 1)

/* Past this a context gets ordinary chunks, or a large test would exhaust memory. */
#define MAX_GUARDED_BYTES ((Size) 32 * 1024 * 1024)

/* The names are those that the linker's --wrap option gives. */
#define WRAPPER(name) __asm__("__wrap_" name)
#define ORIGINAL(name) __asm__("__real_" name)

void *guarded_alloc(MemoryContext context, Size size) WRAPPER("MemoryContextAlloc");
void *guarded_alloc_zero(MemoryContext context, Size size) WRAPPER("MemoryContextAllocZero");
void *guarded_palloc(Size size) WRAPPER("palloc");
void *guarded_palloc0(Size size) WRAPPER("palloc0");
char *guarded_pnstrdup(const char *string, Size length) WRAPPER("pnstrdup");
char *guarded_pstrdup(const char *string) WRAPPER("pstrdup");
char *guarded_text_to_cstring(const text *value) WRAPPER("text_to_cstring");

extern void *plain_alloc(MemoryContext context, Size size) ORIGINAL("MemoryContextAlloc");
extern char *plain_text_to_cstring(const text *value) ORIGINAL("text_to_cstring");

/* MemoryContextAlloc() */
void *
guarded_alloc(MemoryContext context, Size size)
{
	char *chunk;

	if (size >= LARGE_CHUNK || !IsA(context, AllocSetContext) ||
		context->mem_allocated > MAX_GUARDED_BYTES)
		return plain_alloc(context, size);
	chunk = plain_alloc(context, LARGE_CHUNK);
	ASAN_POISON_MEMORY_REGION(chunk + size, MAXALIGN(LARGE_CHUNK) - size);
	return chunk;
}

/* MemoryContextAllocZero() */
void *
guarded_alloc_zero(MemoryContext context, Size size)
{
	return memset(guarded_alloc(context, size), 0, size);
}

/* palloc() */
void *
guarded_palloc(Size size)
{
	return guarded_alloc(CurrentMemoryContext, size);
}

/* palloc0() */
void *
guarded_palloc0(Size size)
{
	return guarded_alloc_zero(CurrentMemoryContext, size);
}

/* pnstrdup() */
char *
guarded_pnstrdup(const char *string, Size length)
{
	length = strnlen(string, length);
	return memcpy(guarded_palloc0(length + 1), string, length);
}

/* pstrdup() */
char *
guarded_pstrdup(const char *string)
{
	return guarded_pnstrdup(string, strlen(string));
}

/* text_to_cstring() */
char *
guarded_text_to_cstring(const text *value)
{
	char *plain = plain_text_to_cstring(value);
	char *guarded = guarded_pstrdup(plain);

	pfree(plain);
	return guarded;
}
