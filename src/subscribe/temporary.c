/*
 * temporary.c
 *	  Makes the stream that SUBSCRIBE to a query follows.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/heap.h"
#include "catalog/namespace.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "commands/view.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"

#include "build/build.h"
#include "build/definition.h"
#include "build/options.h"
#include "catalog/ddl.h"
#include "catalog/streams.h"
#include "catalog/temporary.h"
#include "compat/compat.h"
#include "engine/build_tables.h"
#include "engine/engine.h"
#include "engine/owner/fixed_settings.h"
#include "engine/owner/owner.h"
#include "subscribe/subscribe.h"
#include "syntax/syntax.h"

/* Makes the stream for the query of a SUBSCRIBE, in several transactions, and returns its table. */
Oid
subscribe_create_stream(ParseState *pstate, const StreamStmt *stmt)
{
	Stream stream = {.format = STREAM_FORMAT, .query_text = stmt->query_text};
	Query *query = definition_analyze(pstate, stmt, NULL);
	List *names = NIL;
	List *columns;

	/* A query's own names may repeat. */
	for (int i = 1; i <= ExecCleanTargetListLength(query->targetList); i++)
		names = lappend(names, makeString(psprintf("column%d", i)));
	columns = definition_columns(query, names);

	stream.id = catalog_next_id();
	stream.name = psprintf("subscribed_query_%d", stream.id);
	stream.with_data = stmt->with_data;
	stream.options = options_of_statement(pstate, stmt);
	stream.settings = engine_current_settings();
	stream.target =
		ddl_create_internal(stream.name, RELKIND_RELATION, copyObject(columns), NIL, GetUserId());
	stream_claim(&stream);
	create_definition(&stream, query, columns);
	engine_lock_stream(&stream, true);
	settings_record_all(&stream);
	build_concurrently(&stream, BUILD_CREATE, ALL_COLUMNS);
	return stream.target;
}
