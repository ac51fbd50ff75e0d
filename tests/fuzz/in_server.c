/*
 * in_server.c
 *	  libFuzzer targets that need a server, and the SQL function that runs them.
 *
 * Only the sanitized build has this file.  An input may raise any error but an
 * internal one.  A broken rule aborts the process, and libFuzzer keeps the input.
 */
#include "postgres.h"

#include "access/xact.h"
#include "fmgr.h"
#include "mb/pg_wchar.h"
#include "parser/parser.h"
#include "rewrite/rewriteHandler.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "catalog/manifest.h"
#include "multiset/block.h"
#include "plan/event_sources.h"
#include "syntax/lower/dialect.h"
#include "syntax/statement/grammar.h"
#include "syntax/lower/historical.h"
#include "syntax/intercept/placeholder.h"

typedef void (*Step)(const char *text);

extern int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*test)(const uint8 *, size_t));

PG_FUNCTION_INFO_V1(fuzz_statements);
PG_FUNCTION_INFO_V1(fuzz_type);
PG_FUNCTION_INFO_V1(fuzz_manifest);
PG_FUNCTION_INFO_V1(fuzz_block);

static Step target;
static Oid fuzzed_type;
static bool takes_bytes; /* the target gets a bytea in place of a text */

static Datum run_fuzzer(ArrayType *options);
static int test_one_input(const uint8 *data, size_t size);
static bool attempt(Step step, const char *text);
static void test_statements(const char *text);
static void parse_as_stock(const char *text);
static void analyze_statements(const char *text);
static void analyze_historical(ParseState *pstate, const Span *span);
static void test_value(const char *text);
static void read_back(const char *text);
static char *read_and_write(const char *text);
static void test_manifest(const char *text);
static void test_block(const char *bytes);
static void decode_again(const char *bytes);
static bytea *decode_and_encode(const char *bytes);
static void require(bool condition, const char *rule);

/* fuzz_statements(options text[]): the scanner, the parser, lowering and the check of a query. */
Datum
fuzz_statements(PG_FUNCTION_ARGS)
{
	target = test_statements;
	return run_fuzzer(PG_GETARG_ARRAYTYPE_P(0));
}

/* fuzz_type(type regtype, options text[]): a type's input and output functions. */
Datum
fuzz_type(PG_FUNCTION_ARGS)
{
	target = test_value;
	fuzzed_type = PG_GETARG_OID(0);
	return run_fuzzer(PG_GETARG_ARRAYTYPE_P(1));
}

/* fuzz_manifest(options text[]): what a restore reads a stream's manifest with. */
Datum
fuzz_manifest(PG_FUNCTION_ARGS)
{
	target = test_manifest;
	return run_fuzzer(PG_GETARG_ARRAYTYPE_P(0));
}

/* fuzz_block(options text[]): the decoder of a block of packed state. */
Datum
fuzz_block(PG_FUNCTION_ARGS)
{
	target = test_block;
	takes_bytes = true;
	return run_fuzzer(PG_GETARG_ARRAYTYPE_P(0));
}

/* Runs libFuzzer with this command line.  It ends the process when it has finished. */
static Datum
run_fuzzer(ArrayType *options)
{
	Datum *elements;
	char **argv;
	int argc;

	deconstruct_array(options, TEXTOID, -1, false, TYPALIGN_INT, &elements, NULL, &argc);
	argv = palloc0((argc + 1) * sizeof(char *));
	for (int i = 0; i < argc; i++)
		argv[i] = TextDatumGetCString(elements[i]);
	PG_RETURN_INT32(LLVMFuzzerRunDriver(&argc, &argv, test_one_input));
}

/* Passes on each input that a client could send, or that a damaged page could hold. */
static int
test_one_input(const uint8 *data, size_t size)
{
	if (takes_bytes)
	{
		text *bytes = cstring_to_text_with_len((const char *) data, (int) size);

		(void) attempt(target, (const char *) bytes);
		pfree(bytes);
	}
	else if (pg_verifymbstr((const char *) data, (int) size, true))
	{
		char *text = pnstrdup((const char *) data, size);

		(void) attempt(target, text);
		pfree(text);
	}
	return 0;
}

/* Runs a step in a subtransaction that is rolled back; false if it raised an error. */
static bool
attempt(Step step, const char *text)
{
	MemoryContext context = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(context, "fuzzing", ALLOCSET_DEFAULT_SIZES);
	ResourceOwner owner = CurrentResourceOwner;
	volatile bool succeeded = true;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(scratch);
	PG_TRY();
	{
		step(text);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(scratch);
		error = CopyErrorData();
		FlushErrorState();
		require(error->sqlerrcode != ERRCODE_INTERNAL_ERROR, error->message);
		succeeded = false;
	}
	PG_END_TRY();
	RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	MemoryContextDelete(scratch);
	CurrentResourceOwner = owner;
	return succeeded;
}

/* Does to a text what interception does, and then analyzes our statements. */
static void
test_statements(const char *text)
{
	char *swapped = pstrdup(text);
	bool may_be_ours = span_text_may_be_ours(text);
	bool is_ours = false;
	Span span;

	for (const char *position = swapped; span_next(position, &span); position = span.end)
	{
		require(span.end > position, "the scan advances");
		if (span.kind == SPAN_OTHER && !historical_find_query(&span))
			continue;
		is_ours |= may_be_ours;
		require(may_be_ours || span.kind == SPAN_OTHER, "the quick test misses no statement");
		placeholder_write(swapped, &span);
	}
	require(strlen(swapped) == strlen(text), "placeholders keep the length");
	require(pg_verifymbstr(swapped, (int) strlen(swapped), true), "they keep the encoding");
	if (!is_ours)
		return;
	require(!attempt(parse_as_stock, text), "stock SQL is left alone");
	(void) attempt(analyze_statements, text);
}

/* Has PostgreSQL parse a text. */
static void
parse_as_stock(const char *text)
{
	(void) raw_parser(text, RAW_PARSE_DEFAULT);
}

/* Takes our statements as far as they go without side effects. */
static void
analyze_statements(const char *text)
{
	Span span;

	for (const char *position = text; span_next(position, &span); position = span.end)
	{
		ParseState *pstate = make_parsestate(NULL);
		RefreshRules rules = {.option = REFRESH_OPTION_ABSENT, .with_data = true};
		StreamStmt *stmt;
		Query *query;

		pstate->p_sourcetext = text;
		if (span.kind == SPAN_OTHER && historical_find_query(&span))
			analyze_historical(pstate, &span);
		if (span.kind == SPAN_OTHER || span.kind == SPAN_DISTRIBUTED_TABLE)
			continue;

		stmt = grammar_parse(pstate, span.start, span.end);
		if (stmt->query == NULL || !IsA(stmt->query, SelectStmt))
			continue;
		query = dialect_analyze(pstate, stmt->query, stmt->emit);
		if (query->commandType == CMD_SELECT)
			(void) plan_check(pstate, linitial_node(Query, QueryRewrite(query)), &rules);
	}
}

/* Analyzes a historical statement, given the query that its placeholder is analyzed to. */
static void
analyze_historical(ParseState *pstate, const Span *span)
{
	Query *placeholder = makeNode(Query);
	Span found;

	placeholder->commandType = CMD_SELECT;
	placeholder->stmt_location = (int) (span->start - pstate->p_sourcetext);
	placeholder->stmt_len = (int) (span->end - span->start);
	require(historical_replace(pstate, placeholder, &found), "a placeholder is recognized");
}

/* What the type makes of a text must survive a dump and restore. */
static void
test_value(const char *text)
{
	require(attempt(read_back, read_and_write(text)), "output is accepted as input");
}

/* Checks that a text which the type wrote comes out the same again. */
static void
read_back(const char *text)
{
	require(strcmp(read_and_write(text), text) == 0, "output reads back as the same value");
}

/* Passes a text through the type's input and output functions. */
static char *
read_and_write(const char *text)
{
	Oid input;
	Oid output;
	Oid parameter;
	bool is_varlena;

	getTypeInputInfo(fuzzed_type, &input, &parameter);
	getTypeOutputInfo(fuzzed_type, &output, &is_varlena);
	return OidOutputFunctionCall(output, OidInputFunctionCall(input, pstrdup(text), parameter, -1));
}

/* The input function and the full reading of a manifest must agree on its stream. */
static void
test_manifest(const char *text)
{
	require(manifest_read(text)->stream.id == manifest_stream_id(text), "it names one stream");
}

/* What the decoder accepts must survive being written again. */
static void
test_block(const char *bytes)
{
	require(attempt(decode_again, (const char *) decode_and_encode(bytes)),
			"what is encoded can be decoded");
}

/* Checks that a block which was encoded comes out the same again. */
static void
decode_again(const char *bytes)
{
	require(
		datumIsEqual(PointerGetDatum(decode_and_encode(bytes)), PointerGetDatum(bytes), false, -1),
		"a block decodes to what was encoded");
}

/* Passes the bytes of a block through the decoder and the encoder. */
static bytea *
decode_and_encode(const char *bytes)
{
	BlockLayout layout;
	TreeBlock block = block_decode(PointerGetDatum(bytes), &layout);

	return block_encode(&layout, &block);
}

/* Aborts unless a rule holds. */
static void
require(bool condition, const char *rule)
{
	if (condition)
		return;
	write_stderr("fuzzing failed: %s\n", rule);
	abort();
}
