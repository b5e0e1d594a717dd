/* The methods of doc/io.pfdiff.varlink. None blocks: one that must wait says what for. */
#pragma once

#include "common/varlink.h"
#include "daemon/service/access.h"
#include "daemon/service/registry.h"

typedef enum {
	PF_CALL_DONE,
	PF_CALL_FAILED, /* `error` is set */
	PF_CALL_WAITS,	/* `resume` is set; it runs whenever a capture changes, or on timeout */
} PfCallResult;

typedef struct PfCall PfCall;
typedef PfCallResult (*PfMethod)(PfCall *call);

struct PfCall {
	const PfConfig *config;
	PfRegistry *registry;
	const PfPeer *peer;
	PfVarlink *link; /* for the descriptors that came with the call; also names the client */
	json_object *parameters;

	json_object *reply;
	int reply_fd;
	GError *error;

	PfMethod resume;
	int64_t id; /* of the capture that it waits for */
	uint64_t ticket;
	int64_t timeout_ns; /* 0 for none */
	bool timed_out;
};

/* NULL if there is none of that name. */
PfMethod pf_method_find(const char *name);
/* Whether those outside the group may call it. */
bool pf_method_is_public(const char *name);
