/*
 * internal_access.c
 *	  Decides who may read and write the parts of streams, beyond their privileges.
 *
 * Privileges cannot say enough.  pg_read_all_data and pg_write_all_data have them on every
 * relation, and whoever dumps needs SELECT on logs and state, which hold rows of sources
 * without those tables' row security and column privileges.  So a role may read a part
 * only if nothing that it was computed from is hidden from that role.
 *
 * This also runs in parallel mode, so it follows dependencies and reads no stream records.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "catalog/pg_authid.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "catalog/ddl.h"
#include "catalog/named_settings.h"
#include "catalog/names.h"
#include "compat/compat.h"
#include "ddl/access/access.h"
#include "engine/owner/references.h"
#include "util/relation.h"

static void check_toast_access(Oid toast, Oid role);
static void check_settings_access(Oid role);
static Oid hidden_origin(Oid relid, Oid role);
static Oid hidden_input(Oid target, Oid role);
static Oid parent_of(Oid relid);
static bool is_log(Oid relid);
pg_noreturn static void deny(Oid relid, const char *hint);

/* Raises if a relation is part of a stream, and a role may not use these columns in this way. */
pg_attribute_hot void
check_internal_access(Oid relid, Oid role, AclMode wanted, const Bitmapset *columns)
{
	Oid hidden;

	if (get_rel_relkind(relid) == RELKIND_TOASTVALUE && !superuser_arg(role))
		check_toast_access(relid, role);
	if (!is_internal_relation(relid) || superuser_arg(role))
		return;

	if (wanted != ACL_SELECT)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot write to \"%s\", which is part of a stream", get_rel_name(relid)),
				errhint("Change the tables that the stream reads instead."));
	if (get_rel_relkind(relid) == RELKIND_VIEW)
		deny(relid, "It holds the query of a stream.  Read the stream instead.");
	if (relid == internal_relid(SETTING_TABLE))
		check_settings_access(role);

	/* A batch's queries ask for no particular column of the state, as only count(*) can in SQL. */
	if (OidIsValid(getExtensionOfObject(RelationRelationId, relid)) ||
		(bms_is_empty(columns) && role == relation_owner(relid)))
		return;

	hidden = hidden_origin(relid, role);
	if (is_log(relid) && OidIsValid(hidden))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for the change log of table %s", get_rel_name(hidden)),
				errhint("Reading it needs SELECT on the table, free of row security."));
	if (OidIsValid(hidden))
		deny(relid, psprintf("Reading it needs SELECT on table %s, free of row security.",
							 get_rel_name(hidden)));
}

/* Raises if a TOAST relation is that of an internal table, or of a stream that hides rows. */
static void
check_toast_access(Oid toast, Oid role)
{
	Oid table = parent_of(toast);
	bool is_stream = OidIsValid(get_trigger_oid(table, GUARD_TRIGGER, true));

	if (is_internal_relation(table) || (is_stream && OidIsValid(hidden_origin(table, role))))
		deny(toast, "It holds values of a stream.  Read the stream instead.");
}

/* Raises unless a role may dump, or else has the privileges of every owner of a stored setting. */
static void
check_settings_access(Oid role)
{
	ListCell *cell;

	if (has_privs_of_role(role, ROLE_PG_READ_ALL_DATA))
		return;
	foreach(cell, named_settings_as_of(ActiveSnapshotSet() ? GetActiveSnapshot() : NULL))
	{
		Oid view = internal_relid(definition_name(((NamedSetting *) lfirst(cell))->stream_id));

		if (!has_privs_of_role(role, relation_owner(view)))
			deny(internal_relid(SETTING_TABLE),
				 "Reading it needs the privileges of the streams' owners.");
	}
}

/*
 * A table that the rows of a relation come from and that a role may not read whole, or
 * InvalidOid.  A part that a restore has not tied to its stream yet is such a table itself.
 */
static Oid
hidden_origin(Oid relid, Oid role)
{
	Oid parent;
	Oid hidden;

	if (!is_internal_relation(relid))
	{
		bool is_open = pg_class_aclcheck(relid, role, ACL_SELECT) == ACLCHECK_OK &&
					   check_enable_rls(relid, role, true) != RLS_ENABLED;

		return is_open ? InvalidOid : relid;
	}

	/* The table of a subscribed query has no parent. */
	parent = parent_of(relid);
	if (!OidIsValid(parent))
		return hidden_input(relid, role);
	hidden = hidden_origin(parent, role);
	return OidIsValid(hidden) || is_log(relid) ? hidden : hidden_input(parent, role);
}

/* An input of a stream that a role may not read whole; the stream itself if it has no query. */
static Oid
hidden_input(Oid target, Oid role)
{
	Oid view = InvalidOid;
	ListCell *cell;

	foreach(cell, ddl_dependents(target, RelationRelationId))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_VIEW)
			view = lfirst_oid(cell);
	}
	if (!OidIsValid(view))
		return target;

	/* State may have rows that a view filters out, so the view's privileges do not count. */
	foreach(cell, references_of_view(view).relations)
	{
		Oid input = lfirst_oid(cell);

		if (get_rel_relkind(input) != RELKIND_VIEW && !is_internal_relation(input) &&
			OidIsValid(hidden_origin(input, role)))
			return input;
	}
	return InvalidOid;
}

/* The table of a TOAST relation, the source of a log, or the stream of a state table. */
static Oid
parent_of(Oid relid)
{
	ListCell *cell;

	foreach(cell, ddl_dependencies(RelationRelationId, relid))
	{
		const ObjectAddress *object = lfirst(cell);

		if (object->classId == RelationRelationId)
			return object->objectId;
	}
	return InvalidOid;
}

/* Whether an internal relation is a change log. */
static bool
is_log(Oid relid)
{
	return strncmp(get_rel_name(relid), "log_", strlen("log_")) == 0;
}

/* Refuses to have a relation read. */
static void
deny(Oid relid, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied for relation %s", get_rel_name(relid)), errhint("%s", hint));
}
