/*
 * stored_position.h
 *	  The WAL position up to which a database's logs are complete, as a standby can know it.
 */
#ifndef STREAMEXT_CAPTURE_LOGICAL_STORED_POSITION_H
#define STREAMEXT_CAPTURE_LOGICAL_STORED_POSITION_H

#include "access/xlogreader.h"

/*
 * The decoder stores and confirms its position once that is this far beyond the slot's.  Confirming
 * writes WAL itself, so less is left to the slot.
 */
#define NEGLIGIBLE_BYTES ((uint64) 64 * 1024)

/* The columns of the "decoder" catalog table, which has one row. */
enum DecoderColumn
{
	DECODER_WHOLE_SINCE,
	DECODER_POSITION,
	DECODER_NATTS
};

extern bool stored_position_must_pass(XLogReaderState *reader, TransactionId stored_by);
extern bool stored_position_covers(XLogRecPtr goal);

#endif
