/*
 * merge.c
 *	  Chooses the groups to merge, among those that the active snapshot sees.
 *
 * Groups are merged when they are small or much deleted, and when their ranges of
 * the first sort column overlap so much that few can be skipped.  Overlap is only
 * looked for within a level, and merging raises the level.  So a row is rewritten
 * for it at most TOP_LEVEL times, and never if rows arrive in the key's order.
 */
#include "postgres.h"

#include "mars3/internal.h"

/* A group overlaps too much if it reaches into this many that begin after it. */
#define OVERLAP_DEPTH 3

typedef struct Range
{
	SealedGroup group;
	Datum bounds[2];
	BoundSpace space[2];
} Range;

static int count_tombstones(RecordScan *tombstones, bool *has_more, GroupNumber number);
static List *list_ranges(Tier *tier, AttrNumber attnum, const BoundOrder *order, int max_level);
static int compare_ranges(const void *a, const void *b, void *sort);
static List *find_overlap(List *ranges, SortSupport sort, int level, MergeRules rules);

/* The groups that are small or hold many deleted rows, if merging them gains anything. */
List *
merge_choose_wasteful(Tier *tier, const TableOptions *options, MergeRules rules)
{
	bool gains = rules.has_new_rows;
	List *chosen = NIL;
	int64 rows = 0;
	RecordScan groups;
	RecordScan tombstones;
	bool has_more;

	tier_scan_all(&groups, tier, RECORD_DIRECTORY, GetActiveSnapshot());
	tier_scan_all(&tombstones, tier, RECORD_TOMBSTONE, GetActiveSnapshot());
	has_more = tier_next(&tombstones);
	while (rows < rules.max_rows && tier_next(&groups))
	{
		SealedGroup group;
		int deleted;
		bool is_small;
		bool is_worn;

		sealed_group_from_record(&group, &groups);
		deleted = count_tombstones(&tombstones, &has_more, group.number);
		is_small = group.header.nrows < options->group_rows / 2 &&
				   group.header.heap_bytes < FULL_GROUP_BYTES / 2;
		is_worn = deleted > (rules.thorough ? 0 : group.header.nrows / 8);
		if (!is_small && !is_worn)
			continue;
		gains |= is_worn || chosen != NIL;
		chosen = lappend(chosen, memcpy(palloc(sizeof(SealedGroup)), &group, sizeof(SealedGroup)));
		rows += 2 * group.header.nrows;
	}
	tier_end_scan(&tombstones);
	tier_end_scan(&groups);
	return gains ? chosen : NIL;
}

/* Groups that overlap, and the level that their merger is to have. */
List *
merge_choose_overlapping(Tier *tier, const TableOptions *options, MergeRules rules, int *level)
{
	AttrNumber attnum;
	BoundOrder order;
	SortSupportData sort;
	List *ranges;
	int enough = 1;

	if (options->sort_key == NIL)
		return NIL;
	attnum = (AttrNumber) linitial_int(options->sort_key);
	order = bound_order_of(TupleDescAttr(RelationGetDescr(tier->table), attnum - 1)->atttypid);
	ranges = list_ranges(tier, attnum, &order, rules.thorough ? TOP_LEVEL : TOP_LEVEL - 1);
	if (ranges == NIL)
		return NIL;
	bound_order_prepare(&order, &sort);
	qsort_arg(ranges->elements, ranges->length, sizeof(ListCell), compare_ranges, &sort);

	*level = 0;
	if (rules.thorough)
		return find_overlap(ranges, &sort, -1, rules);
	while (*level < TOP_LEVEL)
	{
		List *chosen = find_overlap(ranges, &sort, (*level)++, rules);

		enough *= LEVEL_FACTOR;
		if (list_length(chosen) >= enough)
			return chosen;
	}
	return NIL;
}

/* Moves a scan of all tombstones past those of a group, and counts them. */
static int
count_tombstones(RecordScan *tombstones, bool *has_more, GroupNumber number)
{
	int count = 0;

	for (; *has_more && tombstones->place.group <= number; *has_more = tier_next(tombstones))
		count += tombstones->place.group == number;
	return count;
}

/* The Ranges of the groups that have bounds for a column. */
static List *
list_ranges(Tier *tier, AttrNumber attnum, const BoundOrder *order, int max_level)
{
	List *ranges = NIL;
	RecordScan scan;

	tier_scan_all(&scan, tier, RECORD_DIRECTORY, GetActiveSnapshot());
	while (tier_next(&scan))
	{
		Range *range = palloc(sizeof(Range));
		Summary summary;

		sealed_group_from_record(&range->group, &scan);
		if (range->group.header.level <= max_level &&
			directory_summary(scan.data, attnum, &summary) &&
			summary_bounds(&summary, order, range->bounds, range->space))
			ranges = lappend(ranges, range);
		else
			pfree(range);
	}
	tier_end_scan(&scan);
	return ranges;
}

/* Orders list cells by the lower bounds of their Ranges, then by the upper ones. */
static int
compare_ranges(const void *a, const void *b, void *sort)
{
	const Range *left = lfirst((const ListCell *) a);
	const Range *right = lfirst((const ListCell *) b);
	int order = ApplySortComparator(left->bounds[0], false, right->bounds[0], false, sort);

	return order != 0 ? order
					  : ApplySortComparator(left->bounds[1], false, right->bounds[1], false, sort);
}

/*
 * The groups of a level, or with -1 of any, from the first that overlaps too much
 * to the last that is overlapped.  Those between are included, since the new groups
 * would span them.
 */
static List *
find_overlap(List *ranges, SortSupport sort, int level, MergeRules rules)
{
	int depth = rules.thorough ? 1 : OVERLAP_DEPTH;
	List *peers = NIL;
	List *chosen = NIL;
	int64 rows = 0;
	int first = -1;
	int last = -1;
	ListCell *cell;

	foreach(cell, ranges)
	{
		if (level < 0 || ((Range *) lfirst(cell))->group.header.level == level)
			peers = lappend(peers, lfirst(cell));
	}
	for (int i = 0; i + depth < list_length(peers); i++)
	{
		Datum end = ((Range *) list_nth(peers, i))->bounds[1];

		if (first >= 0 && i > last && !rules.thorough && last - first + 1 < LEVEL_FACTOR)
			first = last = -1;
		for (int j = Max(i + depth, last + 1); j < list_length(peers); j++)
		{
			if (ApplySortComparator(end, false, ((Range *) list_nth(peers, j))->bounds[0], false,
									sort) <= 0)
				break;
			first = first < 0 ? i : first;
			last = j;
		}
	}
	if (first < 0)
		return NIL;

	for (int i = first; i <= last && rows < rules.max_rows; i++)
	{
		SealedGroup *group = &((Range *) list_nth(peers, i))->group;

		chosen = lappend(chosen, group);
		rows += group->header.nrows;
	}
	return chosen;
}
