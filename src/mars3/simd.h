/*
 * simd.h
 *	  Functions that are compiled twice, for any CPU and for those with AVX2.
 *
 * The loops are plain C, which the compiler vectorizes.  It may not reorder floating-point
 * arithmetic, so both versions give the same bits.
 */
#ifndef STREAMEXT_MARS3_SIMD_H
#define STREAMEXT_MARS3_SIMD_H

#if defined(__x86_64__) && defined(__GNUC__)
#define SIMD_TARGET __attribute__((target("avx2")))
#define SIMD_IS_AVAILABLE() __builtin_cpu_supports("avx2")
#else
#define SIMD_TARGET
#define SIMD_IS_AVAILABLE() false
#endif

/* Whether the CPU has AVX2, and streamext.vector_instructions allows it. */
extern bool simd_is_enabled;

/* Begins the definition of a static function.  Its body follows. */
#define SIMD_FUNCTION(type, name, parameters, arguments)                                           \
	static pg_attribute_always_inline type name##_body parameters;                                 \
	SIMD_TARGET static type name##_wide parameters                                                 \
	{                                                                                              \
		return name##_body arguments;                                                              \
	}                                                                                              \
	static type name parameters                                                                    \
	{                                                                                              \
		return simd_is_enabled ? name##_wide arguments : name##_body arguments;                    \
	}                                                                                              \
	static pg_attribute_always_inline type name##_body parameters

#endif
