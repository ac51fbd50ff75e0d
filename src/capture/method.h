/*
 * method.h
 *	  Chooses between triggers and decoding for a new leaf of a source.
 */
#ifndef STREAMEXT_CAPTURE_METHOD_H
#define STREAMEXT_CAPTURE_METHOD_H

extern bool capture_prepare_new_leaf(Oid source, Oid leaf);

#endif
