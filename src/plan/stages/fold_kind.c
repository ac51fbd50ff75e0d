/*
 * fold_kind.c
 *	  Recognizes the aggregates that can be folded: those that rows can be taken out of again.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat/compat.h"
#include "plan/choices.h"
#include "plan/equality.h"
#include "plan/stages/aggregate.h"
#include "plan/stages/stages.h"

static bool find_extreme_kind(const Aggref *call, FoldKind *kind);

/* Whether an aggregate stage can compute this call. */
bool
aggregate_can_fold(const Aggref *call)
{
	FoldKind kind;
	ListCell *cell;

	foreach(cell, call->aggdistinct)
	{
		if (has_custom_equality(lfirst(cell), call->args))
			return false;
	}
	return find_fold_kind(call, &kind);
}

/* Whether an aggregate is a minimum or maximum, by whatever name. */
bool
aggregate_is_extreme(const Aggref *call)
{
	FoldKind kind;

	return find_fold_kind(call, &kind) && (kind == FOLD_MIN || kind == FOLD_MAX);
}

/* Finds how an aggregate is folded; false if it is not. */
bool
find_fold_kind(const Aggref *call, FoldKind *kind)
{
	static const struct
	{
		const char *name;
		FoldKind kind;
	} kinds[] = {{"count", FOLD_COUNT},
				 {"sum", FOLD_SUM},
				 {"avg", FOLD_AVG},
				 {"var_pop", FOLD_VAR_POP},
				 {"var_samp", FOLD_VAR_SAMP},
				 {"variance", FOLD_VAR_SAMP},
				 {"stddev_pop", FOLD_STDDEV_POP},
				 {"stddev_samp", FOLD_STDDEV_SAMP},
				 {"stddev", FOLD_STDDEV_SAMP},
				 {"min", FOLD_MIN},
				 {"bool_and", FOLD_MIN},
				 {"every", FOLD_MIN},
				 {"max", FOLD_MAX},
				 {"bool_or", FOLD_MAX}};

	if (call->aggfnoid >= FirstNormalObjectId)
		return find_extreme_kind(call, kind) && linitial_oid(call->aggargtypes) == call->aggtype;
	for (size_t i = 0; i < lengthof(kinds); i++)
	{
		if (strcmp(get_func_name(call->aggfnoid), kinds[i].name) != 0)
			continue;
		*kind = kinds[i].kind;

		/* min() and max() take any array, even one whose type has no order or another one. */
		return (*kind != FOLD_MIN && *kind != FOLD_MAX) ||
			   plan_follows_choice(CHOICE_GENERAL_AGGREGATES) || find_extreme_kind(call, kind);
	}
	return false;
}

/* Whether an aggregate declares itself a minimum or maximum by its type's order, and which. */
static bool
find_extreme_kind(const Aggref *call, FoldKind *kind)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(call->aggfnoid));
	TypeCacheEntry *type = lookup_type_cache(call->aggtype, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	Oid order;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", call->aggfnoid);
	order = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggsortop;
	ReleaseSysCache(tuple);

	*kind = order == type->lt_opr ? FOLD_MIN : FOLD_MAX;
	return OidIsValid(order) && (order == type->lt_opr || order == type->gt_opr);
}
