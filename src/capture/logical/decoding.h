/*
 * decoding.h
 *	  The steps of a decoder's loop.  Call them outside any transaction.
 */
#ifndef STREAMEXT_CAPTURE_LOGICAL_DECODING_H
#define STREAMEXT_CAPTURE_LOGICAL_DECODING_H

#include "access/xlogdefs.h"

extern XLogRecPtr decoding_start(void);
extern bool decoding_read(void);
extern XLogRecPtr decoding_position(void);
extern bool decoding_should_store(void);
extern void decoding_store(void);
extern bool decoding_should_confirm(void);
extern void decoding_confirm(void);
extern bool decoding_end_if_unneeded(bool *ask_again);

#endif
