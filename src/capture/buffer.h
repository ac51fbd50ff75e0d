/*
 * buffer.h
 *	  Collects a transaction's changes into chunks.
 */
#ifndef STREAMEXT_CAPTURE_BUFFER_H
#define STREAMEXT_CAPTURE_BUFFER_H

#include "capture/spec.h"
#include "log/chunk.h"

/* A chunk is written once its body has this many bytes. */
#define CHUNK_TARGET_SIZE (64 * 1024)

extern void capture_buffer_add(const CaptureSpec *spec, ChangeKind kind, CommandId command,
							   const ChunkRow *row, const ChunkRow *new_row);

#endif
