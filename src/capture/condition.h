/*
 * condition.h
 *	  The WHEN condition of the row trigger, which logs each row as it is written.
 */
#ifndef STREAMEXT_CAPTURE_CONDITION_H
#define STREAMEXT_CAPTURE_CONDITION_H

extern void capture_add_condition(Oid leaf, Oid trigger);

#endif
