#include "daemon/capture/recorder.h"

#include "common/error.h"
#include "common/fd.h"
#include "common/recording/encoder.h"
#include "daemon/base/clock.h"

/*
 * A client that follows the log sees a fault after at most this long. Flushing more often would
 * waste space, because each block repeats the names that it uses.
 */
#define FLUSH_NS (250 * PF_MS)

struct PfRecorder {
	const PfRequest *request;
	int64_t bytes;
	int64_t end_of_faults;
	PfEncoder *encoders[2]; /* in order, and late */
	PfBlockCodec *codec;
	GByteArray *packed;
	int64_t newest_ns;
	int64_t due_ns; /* 0 while nothing waits */
	int64_t end_ns;
	GError *end_reason;
};

static bool append(PfRecorder *recorder, const void *data, size_t size, GError **error)
{
	const PfRequest *request = recorder->request;

	if (!pf_quota_take(request->quota, request->owner.uid, PF_RESOURCE_DISK, (int64_t)size,
			   error))
		return false;
	if (pf_write_all(request->log_fd, data, size)) {
		recorder->bytes += (int64_t)size;
		return true;
	}
	pf_fail(error, PF_ERROR_FAILED, "the daemon cannot write to its disk: %s",
		g_strerror(errno));
	pf_quota_adjust(request->quota, request->owner.uid, PF_RESOURCE_DISK, -(int64_t)size);
	/*
	 * Cutting off the half-written block frees disk space for the summary. If that fails,
	 * readers skip the block anyway.
	 */
	(void)!ftruncate(request->log_fd, recorder->bytes);
	lseek(request->log_fd, recorder->bytes, SEEK_SET);
	return false;
}

static void write_blocks(PfRecorder *recorder)
{
	int64_t first_ns = INT64_MAX;

	g_byte_array_set_size(recorder->packed, 0);
	/* Late faults are written first, so that a client that follows the log gets them early. */
	for (size_t i = G_N_ELEMENTS(recorder->encoders); i-- > 0;) {
		if (pf_encoder_first_ns(recorder->encoders[i]) >= 0)
			first_ns = MIN(first_ns, pf_encoder_first_ns(recorder->encoders[i]));
		pf_encoder_finish(recorder->encoders[i], recorder->codec, recorder->packed);
	}
	recorder->due_ns = 0;
	if (append(recorder, recorder->packed->data, recorder->packed->len, &recorder->end_reason))
		recorder->end_of_faults = recorder->bytes;
	else
		recorder->end_ns = first_ns;
}

PfRecorder *pf_recorder_new(const PfRequest *request)
{
	PfRecorder *recorder = g_new0(PfRecorder, 1);

	recorder->request = request;
	recorder->encoders[false] = pf_encoder_new(PF_BLOCK_FAULTS);
	recorder->encoders[true] = pf_encoder_new(PF_BLOCK_LATE_FAULTS);
	recorder->codec = pf_block_codec_new();
	recorder->packed = g_byte_array_new();
	append(recorder, pf_file_header, sizeof(pf_file_header), &recorder->end_reason);
	return recorder;
}

void pf_recorder_free(PfRecorder *recorder)
{
	if (!recorder)
		return;
	pf_encoder_free(recorder->encoders[false]);
	pf_encoder_free(recorder->encoders[true]);
	pf_block_codec_free(recorder->codec);
	g_byte_array_unref(recorder->packed);
	g_clear_error(&recorder->end_reason);
	g_free(recorder);
}

void pf_recorder_add(const PfFault *fault, bool late, void *data)
{
	PfRecorder *recorder = data;

	if (recorder->end_reason) {
		recorder->end_ns = MIN(recorder->end_ns, fault->time_ns);
		return;
	}
	/*
	 * The kernel can stamp an event before we read the rings, but finish writing it afterwards.
	 * Such a fault arrives out of order, so it is stored as a late one.
	 */
	late |= fault->time_ns < recorder->newest_ns;
	if (!late)
		recorder->newest_ns = fault->time_ns;
	if (!recorder->due_ns)
		recorder->due_ns = pf_now_ns() + FLUSH_NS;
	if (pf_encoder_add(recorder->encoders[late], fault))
		write_blocks(recorder);
}

void pf_recorder_add_change(const PfChange *change, void *data)
{
	PfRecorder *recorder = data;

	if (recorder->end_reason)
		return;
	if (!recorder->due_ns)
		recorder->due_ns = pf_now_ns() + FLUSH_NS;
	if (pf_encoder_add_change(recorder->encoders[false], change))
		write_blocks(recorder);
}

bool pf_recorder_flush(PfRecorder *recorder, bool now)
{
	if (recorder->due_ns && (now || pf_now_ns() >= recorder->due_ns))
		write_blocks(recorder);
	return recorder->due_ns != 0;
}

bool pf_recorder_add_names(PfRecorder *recorder, const GByteArray *records)
{
	GByteArray *packed = g_byte_array_set_size(recorder->packed, 0);

	pf_block_pack(recorder->codec, PF_BLOCK_NAMES, records, NULL, packed);
	return append(recorder, packed->data, packed->len, NULL);
}

int64_t pf_recorder_end_of_faults(const PfRecorder *recorder)
{
	return recorder->end_of_faults;
}

int64_t pf_recorder_bytes(const PfRecorder *recorder)
{
	return recorder->bytes;
}

void pf_recorder_summarize(const PfRecorder *recorder, PfLogExtent *log)
{
	log->bytes = recorder->bytes;
	if (!recorder->end_reason)
		return;
	log->end_ns = recorder->end_ns;
	log->end_reason = g_strdup(recorder->end_reason->message);
}
