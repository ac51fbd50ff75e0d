/*
 * Stands in for a header that glibc dropped in 2.26. Servers built against an older glibc, such
 * as conda's PostgreSQL 18, still include it. This folder is searched last.
 */
#include <locale.h>
