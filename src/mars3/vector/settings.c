/*
 * settings.c
 *	  The settings that turn off vectorized execution, or only its use of AVX2.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "mars3/simd.h"
#include "mars3/vector/vector.h"

bool vectors_are_enabled = true;

static bool allows_instructions = true;

static void assign_instructions(bool value, void *extra);

/* Defines streamext.enable_vectors and streamext.vector_instructions. */
void
vector_settings_define(void)
{
	DefineCustomBoolVariable(
		"streamext.enable_vectors", "Enables vectorized filters and aggregates over mars3 tables.",
		NULL, &vectors_are_enabled, true, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomBoolVariable("streamext.vector_instructions",
							 "Lets scans of mars3 tables use AVX2 if the CPU has it.", NULL,
							 &allows_instructions, true, PGC_USERSET, GUC_EXPLAIN, NULL,
							 assign_instructions, NULL);
}

/* The assign hook of streamext.vector_instructions. */
static void
assign_instructions(bool value, void *extra)
{
	simd_is_enabled = value && SIMD_IS_AVAILABLE();
}
