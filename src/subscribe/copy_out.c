/*
 * copy_out.c
 *	  Collects the rows of a feed as COPY text, and sends them to the client later.
 *
 * Rows are collected under a snapshot and sent after it has ended, so a client
 * that does not read holds nothing back.  Beyond work_mem they wait in a
 * temporary file that outlives the transaction.
 */
#include "postgres.h"

/* See syntax/intercept/wire.c. */
#undef ENABLE_GSS
#include "libpq/libpq.h"
#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "row/delta.h"
#include "row/row_key.h"
#include "subscribe/copy_out.h"
#include "subscribe/feed.h"

/* Types of backend message */
#define MESSAGE_COPY_OUT_RESPONSE 'H'
#define MESSAGE_COPY_DATA 'd'

/* The batch's number and _tp_delta */
#define LEADING_COLUMNS 2

#define READ_SIZE (64 * 1024)
#define MOST_BYTES_IN_MEMORY ((int64) 64 * 1024 * 1024)

static void add_row(RowSink *sink, Row row, int64 weight);
static void end_line(CopyOut *out);
static void append_escaped(StringInfo line, const char *text);
static void spill_lines(CopyOut *out);
static void send_file(const CopyOut *out);
static int send_lines(const char *text, int length);

/* Sets up a collector, with its buffer in the current memory context. */
void
copy_out_init(CopyOut *out, const Feed *feed)
{
	*out = (CopyOut){.sink.put = add_row, .feed = feed};
	initStringInfo(&out->lines);
	out->output_functions = palloc(feed->desc->natts * sizeof(FmgrInfo));
	for (int i = 0; i < feed->desc->natts; i++)
	{
		Oid function;
		bool is_varlena;

		getTypeOutputInfo(TupleDescAttr(feed->desc, i)->atttypid, &function, &is_varlena);
		fmgr_info(function, &out->output_functions[i]);
	}
}

/* Tells the client that COPY text follows. */
void
copy_out_begin(const CopyOut *out)
{
	int ncolumns = LEADING_COLUMNS + out->feed->desc->natts;
	StringInfoData message;

	pq_beginmessage(&message, MESSAGE_COPY_OUT_RESPONSE);
	pq_sendbyte(&message, 0);
	pq_sendint16(&message, ncolumns);
	for (int i = 0; i < ncolumns; i++)
		pq_sendint16(&message, 0);
	pq_endmessage(&message);
}

/* Adds to a collector the line that ends a batch: its _tp_delta is 0, and its columns are NULL. */
void
copy_out_add_progress(RowSink *sink)
{
	CopyOut *out = (CopyOut *) sink;

	appendStringInfo(&out->lines, INT64_FORMAT "\t0", out->feed->batch);
	for (int i = 0; i < out->feed->desc->natts; i++)
		appendStringInfoString(&out->lines, "\t\\N");
	end_line(out);
}

/* Sends all that has been collected, waiting for the client if need be. */
void
copy_out_send(CopyOut *out)
{
	if (out->file_size > 0)
		send_file(out);
	copy_out_discard(out);
	(void) send_lines(out->lines.data, out->lines.len);
	resetStringInfo(&out->lines);
	(void) pq_flush();
}

/* Removes the temporary file, if there is one.  This is safe during an abort. */
void
copy_out_discard(CopyOut *out)
{
	File file = out->file;

	out->file = 0;
	out->file_size = 0;
	if (file > 0)
		FileClose(file);
}

/* Ends the session if the client has gone, which only sending would otherwise reveal. */
void
copy_out_check_client(void)
{
	if (WaitEventSetCanReportClosed() && !pq_check_connection())
		ClientConnectionLost = InterruptPending = true;
	CHECK_FOR_INTERRUPTS();
}

/* The collector's RowSink: a line for each copy of the row. */
static void
add_row(RowSink *sink, Row row, int64 weight)
{
	CopyOut *out = (CopyOut *) sink;

	for (int64 copy = 0; copy < Max(weight, -weight); copy++)
	{
		appendStringInfo(&out->lines, INT64_FORMAT "\t%d", out->feed->batch, weight < 0 ? -1 : 1);
		for (int i = 0; i < out->feed->desc->natts; i++)
		{
			appendStringInfoCharMacro(&out->lines, '\t');
			if (row.nulls[i])
				appendStringInfoString(&out->lines, "\\N");
			else
				append_escaped(&out->lines,
							   OutputFunctionCall(&out->output_functions[i], row.values[i]));
		}
		end_line(out);
	}
}

/* Completes the line being collected, and spills if memory is full. */
static void
end_line(CopyOut *out)
{
	appendStringInfoCharMacro(&out->lines, '\n');
	if (out->lines.len >= Min(work_mem * (int64) 1024, MOST_BYTES_IN_MEMORY))
		spill_lines(out);
}

/* Appends a value as COPY writes it.  In a server encoding, an ASCII byte is a whole character. */
static void
append_escaped(StringInfo line, const char *text)
{
	static const char special[] = "\b\f\n\r\t\v\\";
	static const char letters[] = "bfnrtv\\";

	for (;;)
	{
		size_t plain = strcspn(text, special);

		appendBinaryStringInfo(line, text, (int) plain);
		if (text[plain] == '\0')
			return;
		appendStringInfo(line, "\\%c", letters[strchr(special, text[plain]) - special]);
		text += plain + 1;
	}
}

/* Moves the lines in memory to the end of the file. */
static void
spill_lines(CopyOut *out)
{
	if (out->file == 0)
		out->file = OpenTemporaryFile(true);
	if (FileWrite(out->file, out->lines.data, out->lines.len, out->file_size,
				  WAIT_EVENT_BUFFILE_WRITE) != out->lines.len)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not write to file \"%s\": %m", FilePathName(out->file)));
	out->file_size += out->lines.len;
	resetStringInfo(&out->lines);
}

/* Sends the lines in the file. */
static void
send_file(const CopyOut *out)
{
	StringInfoData buffer;

	initStringInfo(&buffer);
	for (off_t offset = 0; offset < out->file_size;)
	{
		/* Doubling keeps the searches for the end of a long line linear in all. */
		int wanted = Max(READ_SIZE, buffer.len);
		int got;
		int sent;

		enlargeStringInfo(&buffer, wanted);
		got = (int) FileRead(out->file, buffer.data + buffer.len, wanted, offset,
							 WAIT_EVENT_BUFFILE_READ);
		if (got <= 0)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not read file \"%s\": %m", FilePathName(out->file)));
		offset += got;
		sent = send_lines(buffer.data, buffer.len + got);
		buffer.len += got - sent;
		memmove(buffer.data, buffer.data + sent, buffer.len);
	}
	pfree(buffer.data);
}

/* Sends each whole line as a message, as clients expect, and returns how many bytes those have. */
static int
send_lines(const char *text, int length)
{
	const char *end;
	int sent = 0;

	while ((end = memchr(text + sent, '\n', length - sent)) != NULL)
	{
		const char *line = text + sent;
		int size = (int) (end - line) + 1;
		char *converted = pg_server_to_client(line, size);

		CHECK_FOR_INTERRUPTS();
		(void) pq_putmessage(MESSAGE_COPY_DATA, converted,
							 converted != line ? strlen(converted) : (size_t) size);
		if (converted != line)
			pfree(converted);
		sent += size;
	}
	return sent;
}
