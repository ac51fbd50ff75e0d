/*
 * lowering.h
 *	  What the files that lower the streaming functions share.
 */
#ifndef STREAMEXT_SYNTAX_LOWER_LOWERING_H
#define STREAMEXT_SYNTAX_LOWER_LOWERING_H

#include "nodes/parsenodes.h"
#include "parser/parse_node.h"

#include "compat/compat.h"
#include "functions/own.h"
#include "functions/period.h"
#include "syntax/syntax.h"

#define TIME_COLUMN "_tp_time"
#define DELTA_COLUMN "_tp_delta"
#define WINDOW_START "window_start"
#define WINDOW_END "window_end"

/* EMIT AFTER WINDOW CLOSE, with its durations in microseconds */
typedef struct Closing
{
	int location;
	int64 delay;
	int64 timeout; /* or 0 */
	bool is_used;
} Closing;

/* One statement */
typedef struct Lowering
{
	ParseState *pstate;
	bool is_historical;
	bool is_view;	  /* of a historical query; a stream may come to read it */
	List *scopes;	  /* WithClauses of the CTEs that are visible, innermost first */
	int aliases;	  /* how many have been made up */
	Closing *closing; /* or NULL */
} Lowering;

/* A FROM item that has window_start and window_end */
typedef struct WindowItem
{
	char *name;		 /* its alias, or that of a join which hides it */
	List *bounds;	 /* the names of those two columns, as Strings */
	List *partition; /* ColumnRefs, for a session */
	int location;
	bool closes;

	/* What the joins above it do */
	List *merged;	  /* the bounds that USING or NATURAL merges with other columns */
	bool is_optional; /* a merged bound can have a value where this item has no row */
	bool is_hidden;
} WindowItem;

/* One SELECT, without its subqueries */
typedef struct Level
{
	Lowering *lowering;
	SelectStmt *select;
	List *windows;

	/* What it may refer to, as it was written */
	List *references;	/* ColumnRefs, also in subqueries; "*" only if that is its own */
	List *join_aliases; /* Strings */
	bool hides_columns; /* a join is NATURAL, or has column aliases */
} Level;

/* A lowered FROM item that is, or can be, the input of a table function */
typedef struct Input
{
	Node *item;
	char *name;		/* its alias */
	char *own_name; /* that of the table under it, which arguments may use too */
	bool is_streaming;
	bool shows_all;		/* it has column aliases, so no column may be left out */
	List *renamed;		/* DefElems: made-up names of columns, and the name that they shared */
	bool wants_closing; /* the outermost window function of the call is to close */
	WindowItem *window; /* if it has the bounds of one */
} Input;

/* lower.c */
extern int join_quiesce;

extern void lower_select(Lowering *lowering, SelectStmt *select);
extern List *input_columns(Lowering *lowering, const Input *input);
extern Node *lowering_mark_item(Lowering *lowering, Node *item, const char *mode, int location);
extern Node *unmarked_item(Node *item);
extern Alias **item_alias(Node *item);
extern const char *item_name(Node *item);
extern char *lowering_new_alias(Lowering *lowering, const char *word);

/* table.c */
extern const char *const table_function_names[];

extern Node *lower_table_function(Level *level, RangeFunction *item, const char *mode);
extern FuncCall *table_function_item(Node *item);
extern FuncCall *table_function_call(Node *node);
extern void select_from_input(Input *input, List *targets, Node *condition);

/* columns.c */
extern List *input_distinct_columns(Lowering *lowering, Input *input);
extern List *input_passed_columns(Level *level, const Input *input, List *columns, List *hidden);
extern Node *input_expression(Level *level, const Input *input, List *columns, Node *expr);
extern void input_name_columns(Lowering *lowering, Input *input, List *aliases);
extern char *input_written_name(const Input *input, char *name);

/* window.c */
extern void lower_fixed_window(Level *level, FuncCall *call, Input *input, bool closes);
extern void lower_session(Level *level, FuncCall *call, Input *input, bool closes);

/* closing.c */
extern void closing_begin(Lowering *lowering, const EmitClause *emit);
extern void closing_end(Lowering *lowering);
extern Node *closing_judge_input(Lowering *lowering, Input *input, List *targets, Node *time,
								 Node *step, Node *size, const char *alias);
extern FuncCall *closing_call(Lowering *lowering, OwnFunction function, List *args,
							  List *partition);
extern void closing_mark_level(Level *level);

/* group.c */
extern void note_joined_window(WindowItem *window, const JoinExpr *join, bool is_left);
extern void level_group_by_windows(Level *level);
extern List *grouped_window_columns(const Level *level);

/* call.c */
extern void lower_expression(Level *level, Node *node);
extern void lower_condition(Level *level, Node *condition, JoinExpr *join);
extern FuncCall *asof_mark(const JoinExpr *join);

/* sorted_input.c */
extern bool reads_sorted_input(const SelectStmt *select, List *scopes);

/* references.c */
extern void level_collect_references(Level *level);
extern bool level_uses_column(const Level *level, const Input *input, const char *column);
extern bool level_is_grouped(const Level *level);
extern void watch_column_references(ParseState *pstate, bool is_historical);
extern Node *raw_checked_time(Node *expr, int fraction_location);

/* arguments.c */
extern void lowering_check_call(Lowering *lowering, const FuncCall *call, int least, int most,
								const char *usage);
pg_noreturn extern void lowering_refuse_call(Lowering *lowering, int location, const char *message,
											 const char *hint);
extern bool argument_is_constant(Node *raw);
extern bool argument_is_duration(Lowering *lowering, Node *raw);
extern Datum constant_argument(Lowering *lowering, Node *raw, Oid type, const char *role);
extern int64 count_argument(Lowering *lowering, Node *raw, Oid type, const char *role);
extern int64 length_argument(Lowering *lowering, Node *raw, const char *role);
extern Period period_argument(Lowering *lowering, Node *raw, const char *role);

/* raw.c */
extern Node **query_of_statement(Node **statement);
extern bool raw_is_call_of(Node *node, const char *name);
extern FuncCall *raw_own_call_of(Node *node, OwnFunction function);
extern const char *raw_last_field(Node *node);
extern FuncCall *raw_own_call(OwnFunction function, List *args, int location);
extern FuncCall *raw_with_window(FuncCall *call, List *partition, List *order);
extern Node *raw_string(const char *value, int location);
extern Node *raw_boolean(bool value);
extern Node *raw_null(void);
extern Node *raw_cast(Node *expr, const char *type);
extern Node *raw_number(int64 value, const char *type);
extern Node *raw_period(Period period);
extern Node *raw_microseconds(int64 length);
extern Node *raw_column(const char *relation, const char *column, int location);
extern ResTarget *raw_target(void *expr, const char *name);
extern SelectStmt *raw_select(List *targets, Node *item);
extern Node *raw_subquery(SelectStmt *select, const char *alias);
extern JoinExpr *raw_join_to_call(Node *item, FuncCall *call, const char *alias);
extern Node *raw_marked_item(Node *item, const char *mode, const char *alias, int location);

#endif
