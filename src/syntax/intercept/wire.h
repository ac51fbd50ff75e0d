/*
 * wire.h
 *	  Our view of the messages that a backend sends to its client.
 */
#ifndef STREAMEXT_SYNTAX_INTERCEPT_WIRE_H
#define STREAMEXT_SYNTAX_INTERCEPT_WIRE_H

extern void wire_init(void (*on_session_ready)(void));
extern void wire_set_command_tag(const char *tag);

#endif
