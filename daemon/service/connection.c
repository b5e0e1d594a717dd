#include "daemon/service/connection.h"

#include "common/error.h"
#include "common/fd.h"
#include "daemon/log.h"

struct PfConnection {
	PfService *service;
	PfVarlink *link;
	PfPeer peer;
	bool counted;
	bool member;
	bool last_reply; /* close once it is out */
	sd_event_source *io;
	sd_event_source *timer;
	json_object *message; /* of the call under way */
	PfCall call;
};

static void end_call(PfConnection *connection)
{
	PfCall *call = &connection->call;

	json_object_put(g_steal_pointer(&connection->message));
	json_object_put(call->reply);
	g_clear_error(&call->error);
	pf_close(&call->reply_fd);
	*call = (PfCall){ .reply_fd = -1 };
	connection->timer = sd_event_source_disable_unref(connection->timer);
}

void pf_connection_close(PfConnection *connection)
{
	PfService *service = connection->service;

	end_call(connection);
	pf_registry_forget_client(service->registry, connection->link);
	if (connection->counted)
		pf_quota_adjust(service->quota, connection->peer.owner.uid, PF_RESOURCE_CONNECTIONS,
				-1);
	sd_event_source_disable_unref(connection->io);
	pf_varlink_free(connection->link);
	pf_peer_clear(&connection->peer);
	g_ptr_array_remove(service->connections, connection);
	g_free(connection);
	if (service->is_private)
		sd_event_exit(service->loop, 0);
}

static void queue_error(PfConnection *connection, const char *name, const char *key,
			const char *text)
{
	g_autoptr(json_object) reply = json_object_new_object();

	pf_json_set_string(reply, "error", name);
	pf_json_set_string(pf_json_set_object(reply, "parameters"), key, text);
	pf_varlink_queue(connection->link, reply, NULL, 0);
}

static void queue_failure(PfConnection *connection, const GError *error)
{
	const PfAudit audit = { "deny", connection->peer.owner.uid, PF_UNKNOWN, PF_UNKNOWN };

	if (g_error_matches(error, PF_ERROR, PF_ERROR_DENIED))
		pf_log_audit(LOG_NOTICE, &audit, "uid %u: %s", connection->peer.owner.uid,
			     error->message);
	queue_error(connection, pf_error_to_wire(error), "message", error->message);
}

static void queue_reply(PfConnection *connection)
{
	PfCall *call = &connection->call;
	g_autoptr(json_object) reply = json_object_new_object();

	json_object_object_add(reply, "parameters", g_steal_pointer(&call->reply));
	pf_varlink_queue(connection->link, reply, &call->reply_fd, call->reply_fd >= 0);
	call->reply_fd = -1;
}

static int on_timeout(sd_event_source *source G_GNUC_UNUSED, uint64_t now G_GNUC_UNUSED, void *data)
{
	PfConnection *connection = data;

	connection->call.timed_out = true;
	pf_connection_resume(connection);
	return 0;
}

static void run(PfConnection *connection, PfMethod method)
{
	PfCall *call = &connection->call;

	call->config = connection->service->config;

	const PfCallResult result = method(call);

	if (result == PF_CALL_WAITS) {
		if (call->timeout_ns && !connection->timer)
			sd_event_add_time_relative(
				connection->service->loop, &connection->timer, CLOCK_MONOTONIC,
				(uint64_t)(call->timeout_ns / PF_US), 1000, on_timeout, connection);
		return;
	}
	if (!pf_json_bool(connection->message, "oneway")) {
		if (result == PF_CALL_FAILED)
			queue_failure(connection, call->error);
		else
			queue_reply(connection);
	}
	end_call(connection);
}

static void begin_call(PfConnection *connection)
{
	const char *name = pf_json_string(connection->message, "method");
	const PfMethod method = pf_method_find(name);
	g_autoptr(GError) refusal = NULL;

	if (!method) {
		queue_error(connection, "org.varlink.service.MethodNotFound", "method",
			    name ? name : "");
		end_call(connection);
		return;
	}
	if (!connection->member && !pf_method_is_public(name))
		connection->member = pf_access_check_member(&connection->peer,
							    connection->service->config, &refusal);
	if (refusal) {
		queue_failure(connection, refusal);
		end_call(connection);
		connection->last_reply = true;
		return;
	}
	connection->call = (PfCall){
		.registry = connection->service->registry,
		.peer = &connection->peer,
		.link = connection->link,
		.parameters = pf_json_get(connection->message, "parameters", json_type_object),
		.reply = json_object_new_object(),
		.reply_fd = -1,
	};
	run(connection, method);
}

/* Begins the next call, if one has come in whole. Returns whether there was anything to do. */
static bool take_message(PfConnection *connection)
{
	g_autoptr(GError) error = NULL;

	if (!pf_varlink_next(connection->link, &connection->message, &error)) {
		queue_failure(connection, error);
		connection->last_reply = true;
		return true;
	}
	if (!connection->message)
		return false;
	begin_call(connection);
	return true;
}

/* Writes what it can, and says what to wait for. `again`: more calls may be buffered. */
static void carry_on(PfConnection *connection, bool again)
{
	uint32_t events = again ? EPOLLOUT : EPOLLIN;

	if (!pf_varlink_write(connection->link, NULL) ||
	    (connection->last_reply && !pf_varlink_is_writing(connection->link))) {
		pf_connection_close(connection);
		return;
	}
	/* A hang-up is reported whatever is asked for. */
	if (connection->message)
		events = 0;
	else if (pf_varlink_is_writing(connection->link))
		events = EPOLLOUT;
	sd_event_source_set_io_events(connection->io, events);
}

/* One call for each turn of the loop, so that a flood gets no more than its share. */
static int on_io(sd_event_source *source G_GNUC_UNUSED, int fd G_GNUC_UNUSED, uint32_t events,
		 void *data)
{
	PfConnection *connection = data;

	if ((events & (EPOLLHUP | EPOLLERR)) ||
	    ((events & EPOLLIN) && !pf_varlink_read(connection->link, NULL)))
		pf_connection_close(connection);
	else if (pf_varlink_is_writing(connection->link))
		carry_on(connection, true);
	else
		carry_on(connection, take_message(connection));
	return 0;
}

void pf_connection_resume(PfConnection *connection)
{
	if (!connection->call.resume)
		return;
	run(connection, connection->call.resume);
	carry_on(connection, true);
}

void pf_connection_open(PfService *service, int fd)
{
	PfConnection *connection = g_new0(PfConnection, 1);
	g_autoptr(GError) refusal = NULL;

	connection->service = service;
	connection->link = pf_varlink_new(fd, (size_t)service->config->message_size);
	connection->call.reply_fd = -1;
	g_ptr_array_add(service->connections, connection);
	if (pf_peer_identify(&connection->peer, fd))
		connection->counted = pf_quota_take(service->quota, connection->peer.owner.uid,
						    PF_RESOURCE_CONNECTIONS, 1, &refusal);
	if (refusal) {
		queue_failure(connection, refusal);
		pf_varlink_write(connection->link, NULL);
	}
	if (!connection->counted ||
	    sd_event_add_io(service->loop, &connection->io, fd, EPOLLIN, on_io, connection) < 0)
		pf_connection_close(connection);
}
