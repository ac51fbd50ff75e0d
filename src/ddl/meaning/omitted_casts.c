/*
 * omitted_casts.c
 *	  Finds the casts that a stream's text has and its stored query lacks.
 *
 * The parser drops a cast to the type that a value already has, as in day::date.  Such a cast comes
 * to matter when the column's type changes.  If the text cannot be analyzed again by then, as after
 * a rename, the change must be refused.  So the text is compared with the deparsed query by syntax
 * alone, and a text that replaces the user's names the types of the omitted casts in comments.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"

#include "compat/compat.h"
#include "ddl/meaning/meaning.h"
#include "ddl/meaning/omitted_casts.h"
#include "syntax/statement/grammar.h"
#include "util/subtransaction.h"

#define NOTE_START "\n/* omits a cast to "
#define NOTE_END " */"

/* One comparison of a stream's text with its deparsed query */
typedef struct CastSearch
{
	const Stream *stream;
	List *omitted;
} CastSearch;

/* The expressions of a query that have the type of a cast */
typedef struct TypedExpressions
{
	const Const *cast;
	List *found; /* a column's number, or else the negated tag of the node */
} TypedExpressions;

static void read_notes(void *arg);
static void compare_texts(void *arg);
static List *describe_casts(Node *query, List *shared_names);
static bool collect_casts(Node *node, List **casts);
static bool collect_column_names(Node *node, List **names);
static Const *resolve_cast(const TypeName *name);
static bool collect_typed(Node *node, TypedExpressions *typed);

/* The casts that a stream's stored query may lack.  A text that no longer parses adds none. */
List *
omitted_casts_find(const Stream *stream)
{
	CastSearch search = {.stream = stream};

	(void) subtransaction_try(read_notes, &search);
	(void) subtransaction_try(compare_texts, &search);
	return search.omitted;
}

/* A deparsed query, followed by a comment for each of these casts. */
char *
omitted_casts_append(const char *text, List *casts)
{
	char *noted = pstrdup(text);
	ListCell *cell;

	foreach(cell, casts)
	{
		const Const *cast = lfirst(cell);
		char *name = format_type_with_typemod(cast->consttype, cast->consttypmod);

		/* An asterisk could end the comment. */
		if (strchr(name, '*') == NULL)
			noted = psprintf("%s" NOTE_START "%s" NOTE_END, noted, name);
	}
	return noted;
}

/* Raises if a query differs from its former version in which values have the type of a cast. */
void
omitted_casts_check(List *casts, Query *former, Query *query)
{
	ListCell *cell;

	foreach(cell, casts)
	{
		TypedExpressions before = {.cast = lfirst(cell)};
		TypedExpressions after = before;

		(void) collect_typed((Node *) former, &before);
		(void) collect_typed((Node *) query, &after);
		if (before.found != NIL && !equal(before.found, after.found))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("its query may lose a cast to %s, which has made no difference so far",
					   format_type_with_typemod(before.cast->consttype, before.cast->consttypmod)),
				errhint("State the query again with CREATE OR REPLACE STREAM, with the present "
						"names and without \"*\", and then change the type in a statement of "
						"its own."));
	}
}

/* The SubtransactionAction that gives a CastSearch the casts which comments name. */
static void
read_notes(void *arg)
{
	CastSearch *search = arg;
	const char *next = search->stream->query_text;
	const char *end;

	while ((next = strstr(next, NOTE_START)) != NULL && (end = strstr(next, NOTE_END)) != NULL)
	{
		const char *name = next + strlen(NOTE_START);
		const TypeCast *parsed;
		Const *cast;
		List *casts = NIL;

		(void) collect_casts(
			grammar_parse_query_text(psprintf("SELECT x::%.*s", (int) Max(end - name, 0), name)),
			&casts);
		parsed = casts != NIL ? linitial(casts) : NULL;
		cast = parsed != NULL ? resolve_cast(parsed->typeName) : NULL;
		if (cast != NULL)
			search->omitted = list_append_unique(search->omitted, cast);
		next = end;
	}
}

/* The SubtransactionAction that gives a CastSearch the casts which only the stream's text has. */
static void
compare_texts(void *arg)
{
	CastSearch *search = arg;
	Node *written = grammar_parse_query_text(search->stream->query_text);
	Node *deparsed = grammar_parse_query_text(meaning_deparse_definition(search->stream));
	List *written_names = NIL;
	List *deparsed_names = NIL;
	List *shared_names;
	List *kept;
	ListCell *cell;

	(void) collect_column_names(written, &written_names);
	(void) collect_column_names(deparsed, &deparsed_names);
	shared_names = list_intersection(written_names, deparsed_names);
	kept = describe_casts(deparsed, shared_names);
	foreach(cell, describe_casts(written, shared_names))
	{
		if (list_member(kept, lfirst(cell)))
			kept = list_delete(kept, lfirst(cell));
		else
			search->omitted = list_append_unique(search->omitted, linitial(lfirst(cell)));
	}
}

/*
 * Describes each distinct cast of columns in a raw query by a List: its Const, and then the names
 * of the columns.  A name that only one of the two texts has is left out, as it may be a rename's.
 */
static List *
describe_casts(Node *query, List *shared_names)
{
	List *casts = NIL;
	List *descriptions = NIL;
	ListCell *cell;

	(void) collect_casts(query, &casts);
	foreach(cell, casts)
	{
		const TypeCast *written = lfirst(cell);
		Const *cast = resolve_cast(written->typeName);
		List *names = NIL;

		(void) collect_column_names(written->arg, &names);
		if (cast != NULL && names != NIL)
			descriptions =
				lappend(descriptions, lcons(cast, list_intersection(names, shared_names)));
	}
	return descriptions;
}

/* A raw tree walker that lists the distinct TypeCasts.  A call such as date(day) may be one too. */
static bool
collect_casts(Node *node, List **casts)
{
	if (node == NULL)
		return false;
	if (IsA(node, TypeCast))
		*casts = list_append_unique(*casts, node);
	else if (IsA(node, FuncCall) && list_length(((FuncCall *) node)->args) == 1)
	{
		TypeCast *cast = makeNode(TypeCast);

		cast->arg = linitial(((FuncCall *) node)->args);
		cast->typeName = makeTypeNameFromNameList(((FuncCall *) node)->funcname);
		*casts = list_append_unique(*casts, cast);
	}
	return raw_expression_tree_walker(node, collect_casts, casts);
}

/* A raw tree walker that lists the distinct last names of column references. */
static bool
collect_column_names(Node *node, List **names)
{
	if (node == NULL)
		return false;
	if (IsA(node, ColumnRef))
		*names = list_append_unique(*names, llast(((ColumnRef *) node)->fields));
	return raw_expression_tree_walker(node, collect_column_names, names);
}

/* The null Const of the type with this name, or NULL if there is none. */
static Const *
resolve_cast(const TypeName *name)
{
	Oid type = LookupTypeNameOid(NULL, name, true);
	int32 typmod;

	if (!OidIsValid(type))
		return NULL;
	typenameTypeIdAndMod(NULL, name, &type, &typmod);
	return makeNullConst(type, typmod, InvalidOid);
}

/* A tree walker that adds to TypedExpressions the columns, and the results of calls. */
static bool
collect_typed(Node *node, TypedExpressions *typed)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, collect_typed, typed, QTW_IGNORE_JOINALIASES);
	node = strip_implicit_coercions(node);
	if ((IsA(node, Var) || IsA(node, FuncExpr) || IsA(node, OpExpr) || IsA(node, Aggref) ||
		 IsA(node, WindowFunc) || IsA(node, CaseExpr) || IsA(node, CoalesceExpr) ||
		 IsA(node, MinMaxExpr) || IsA(node, ArrayExpr) || IsA(node, SubscriptingRef)) &&
		exprType(node) == typed->cast->consttype && exprTypmod(node) == typed->cast->consttypmod)
		typed->found = lappend_int(typed->found, IsA(node, Var) ? ((Var *) node)->varattno
																: -(int) nodeTag(node));
	return expression_tree_walker(node, collect_typed, typed);
}
