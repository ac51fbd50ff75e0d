/*
 * native.c
 *	  Runs the stream statements that reach PostgreSQL as placeholders.
 *
 * intercept.c gets a statement past the parser.  The hooks here see it through
 * analysis and execution, and have it reported under its own text and tag.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "parser/analyze.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/ps_status.h"

#include "syntax/intercept/hint.h"
#include "syntax/intercept/intercept.h"
#include "syntax/intercept/native.h"
#include "syntax/intercept/placeholder.h"
#include "syntax/intercept/span.h"
#include "syntax/intercept/wire.h"
#include "syntax/lower/historical.h"
#include "syntax/statement/distributed.h"
#include "syntax/statement/grammar.h"
#include "syntax/syntax.h"

/* The arguments of a call to ProcessUtility_hook */
typedef struct UtilityCall
{
	PlannedStmt *pstmt;
	const char *text;
	bool read_only_tree;
	ProcessUtilityContext context;
	ParamListInfo params;
	QueryEnvironment *environment;
	DestReceiver *dest;
	QueryCompletion *completion;
} UtilityCall;

/* A receiver that runs a stream statement when started; see run_under_hooks() */
typedef struct StatementRunner
{
	DestReceiver receiver;
	ParseState *pstate;
	const StreamStmt *stmt;
	List *lines;
} StatementRunner;

static StreamStmtHandler statement_handler;

static post_parse_analyze_hook_type previous_post_parse_analyze;
static ProcessUtility_hook_type previous_process_utility;
static emit_log_hook_type previous_emit_log;

static void on_post_parse_analyze(ParseState *pstate, Query *query, JumbleState *jumble);
static void on_emit_log(ErrorData *error);
static void on_process_utility(PlannedStmt *pstmt, const char *text, bool read_only_tree,
							   ProcessUtilityContext context, ParamListInfo params,
							   QueryEnvironment *environment, DestReceiver *dest,
							   QueryCompletion *completion);
static void run_stream_statement(ParseState *pstate, const Span *span, const UtilityCall *call);
static List *run_under_hooks(ParseState *pstate, const StreamStmt *stmt, const UtilityCall *call);
static void runner_startup(DestReceiver *self, int operation, TupleDesc descriptor);
static bool runner_receive(TupleTableSlot *slot, DestReceiver *self);
static void runner_cleanup(DestReceiver *self);
static void send_lines(List *lines, const UtilityCall *call);
static void pass_on(const UtilityCall *call);

/* Installs the hooks. */
void
native_init(StreamStmtHandler handler)
{
	statement_handler = handler;

	intercept_init();
	wire_init(intercept_start_session);

	previous_post_parse_analyze = post_parse_analyze_hook;
	post_parse_analyze_hook = on_post_parse_analyze;
	previous_process_utility = ProcessUtility_hook;
	ProcessUtility_hook = on_process_utility;
	previous_emit_log = emit_log_hook;
	emit_log_hook = on_emit_log;
}

/*
 * Restores the user's text, analyzes it if it is a historical query, and derives the
 * query identifier from it.  All placeholders would otherwise share one entry in
 * pg_stat_statements.
 */
static pg_attribute_hot void
on_post_parse_analyze(ParseState *pstate, Query *query, JumbleState *jumble)
{
	bool has_identifier = query->queryId != 0;
	bool is_ours;
	Span span;

	intercept_after_analysis(pstate->p_sourcetext);

	is_ours = historical_replace(pstate, query, &span) ||
			  (query->utilityStmt != NULL && has_identifier &&
			   placeholder_recognize(query->utilityStmt, pstate->p_sourcetext, query->stmt_location,
									 query->stmt_len, &span) &&
			   span.kind != SPAN_DISTRIBUTED_TABLE);
	if (is_ours && has_identifier)
	{
		uint64 hash = hash_bytes_extended((const unsigned char *) span.start,
										  (int) (span.end - span.start), 0);

		query->queryId = Max(hash, 1);
	}

	if (previous_post_parse_analyze != NULL)
		previous_post_parse_analyze(pstate, query, jumble);
}

/* Has an error logged with the user's text, and with a hint if one applies. */
static void
on_emit_log(ErrorData *error)
{
	if (error->elevel >= ERROR)
	{
		intercept_restore_text();
		hint_add_to_error(error);
	}

	if (previous_emit_log != NULL)
		previous_emit_log(error);
}

/* Runs a statement of ours in place of its placeholder; passes on the rest. */
static pg_attribute_hot void
on_process_utility(PlannedStmt *pstmt, const char *text, bool read_only_tree,
				   ProcessUtilityContext context, ParamListInfo params,
				   QueryEnvironment *environment, DestReceiver *dest, QueryCompletion *completion)
{
	UtilityCall call = {.pstmt = pstmt,
						.text = text,
						.read_only_tree = read_only_tree,
						.context = context,
						.params = params,
						.environment = environment,
						.dest = dest,
						.completion = completion};
	ParseState *pstate;
	Span span;

	if (context != PROCESS_UTILITY_TOPLEVEL ||
		!placeholder_recognize(pstmt->utilityStmt, text, pstmt->stmt_location, pstmt->stmt_len,
							   &span))
	{
		pass_on(&call);
		return;
	}

	pstate = make_parsestate(NULL);
	pstate->p_sourcetext = text;

	if (span.kind == SPAN_DISTRIBUTED_TABLE)
	{
		DistributedTable *table = distributed_before_create(pstate, &span, pstmt->utilityStmt);

		pass_on(&call);
		distributed_after_create(table);
	}
	else
		run_stream_statement(pstate, &span, &call);
}

/* Parses and runs a stream statement, and gives the client its result. */
static void
run_stream_statement(ParseState *pstate, const Span *span, const UtilityCall *call)
{
	StreamStmt *stmt = grammar_parse(pstate, span->start, span->end);
	const char *tag = grammar_command_tag(stmt);
	List *lines;

	set_ps_display(tag);
	lines = run_under_hooks(pstate, stmt, call);
	if (stmt->kind == STREAM_STMT_EXPLAIN)
		send_lines(lines, call);
	wire_set_command_tag(tag);
}

/*
 * Calls the handler, and returns its lines of output.
 *
 * Hooks that were installed before ours, such as that of pg_stat_statements,
 * see only what we pass on, and PostgreSQL runs whatever reaches the end of the
 * chain.  So we pass on a harmless SHOW under the user's text, and do the work
 * when it starts to send its result.  Those hooks then time and count the
 * statement whatever the order of shared_preload_libraries.
 */
static List *
run_under_hooks(ParseState *pstate, const StreamStmt *stmt, const UtilityCall *call)
{
	StatementRunner runner = {
		.receiver = {.receiveSlot = runner_receive,
					 .rStartup = runner_startup,
					 .rShutdown = runner_cleanup,
					 .rDestroy = runner_cleanup,
					 .mydest = DestNone},
		.pstate = pstate,
		.stmt = stmt,
	};
	VariableShowStmt *show = makeNode(VariableShowStmt);
	PlannedStmt carrier = *call->pstmt;
	UtilityCall carrier_call = *call;

	show->name = "streamext.native_syntax";
	carrier.utilityStmt = (Node *) show;
	carrier_call.pstmt = &carrier;
	carrier_call.dest = &runner.receiver;
	pass_on(&carrier_call);

	if (runner.stmt != NULL)
		elog(ERROR, "a ProcessUtility hook did not let the stream statement run");
	return runner.lines;
}

/* Runs the runner's statement, once. */
static void
runner_startup(DestReceiver *self, int operation, TupleDesc descriptor)
{
	StatementRunner *runner = (StatementRunner *) self;

	if (runner->stmt != NULL)
		runner->lines = statement_handler(runner->pstate, runner->stmt);
	runner->stmt = NULL;
}

/* Discards the result of the SHOW. */
static bool
runner_receive(TupleTableSlot *slot, DestReceiver *self)
{
	return true;
}

/* A runner has nothing to shut down or free. */
static void
runner_cleanup(DestReceiver *self)
{
}

/* Sends lines as rows, in the shape that the EXPLAIN placeholder has promised. */
static void
send_lines(List *lines, const UtilityCall *call)
{
	TupleDesc descriptor = ExplainResultDesc(castNode(ExplainStmt, call->pstmt->utilityStmt));
	TupOutputState *output = begin_tup_output_tupdesc(call->dest, descriptor, &TTSOpsVirtual);
	ListCell *cell;

	foreach(cell, lines)
		do_text_output_oneline(output, (const char *) lfirst(cell));
	end_tup_output(output);
}

/* Hands a call to the next hook, or to PostgreSQL. */
static void
pass_on(const UtilityCall *call)
{
	ProcessUtility_hook_type next =
		previous_process_utility != NULL ? previous_process_utility : standard_ProcessUtility;

	next(call->pstmt, call->text, call->read_only_tree, call->context, call->params,
		 call->environment, call->dest, call->completion);
}
