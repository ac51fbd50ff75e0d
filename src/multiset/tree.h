/*
 * tree.h
 *	  What the files of a multiset share.  Others use multiset.h.
 */
#ifndef STREAMEXT_MULTISET_TREE_H
#define STREAMEXT_MULTISET_TREE_H

#include "multiset/block.h"
#include "multiset/multiset.h"

#define ROOT_ID 0

struct Multiset
{
	RowSink sink;
	MemoryContext memory;
	Oid relid;
	const StateTable *spec;
	RowHints *hints;
	RowOrder *order;
	BlockLayout layout;
	RowSorter *pending; /* the changes since the last flush, or NULL */
	KeyedTable *table;	/* NULL until it is needed */
	uint64 version;		/* counts the updates */
};

/* A block, and the tuple that it was read from. */
typedef struct StoredBlock
{
	TreeBlock block;
	int64 id;
	ItemPointerData tid; /* invalid if there is no tuple yet */
} StoredBlock;

/* multiset.c */
extern StoredBlock multiset_read_root(Multiset *set);

/* block_table.c */
extern BlockLayout block_table_layout(TupleDesc rows);
extern StoredBlock block_table_read(Multiset *set, int64 id);
extern void block_table_write(Multiset *set, StoredBlock *stored);
extern void block_table_delete(Multiset *set, StoredBlock *stored);
extern void block_table_drain(Multiset *set, RowSink *sink);
extern void block_table_close(Multiset *set);

/* run.c */
extern Run run_merge(const RowOrder *order, Run a, Run b);
extern int run_search(const RowOrder *order, Run run, Row key, int nkeys, bool after);
extern int run_child_start(const RowOrder *order, Run run, List *children, int child);
extern Run run_slice(Run run, int start, int end);
extern int64 run_total(Run run);
extern void run_check_positive(Run run);

/* update.c */
extern void tree_update(Multiset *set, Run changes, MultisetExpiry *expiry);
extern int64 tree_earliest(const BlockLayout *layout, const TreeBlock *block, int time);
extern int tree_time_number(const BlockLayout *layout, int column);

#endif
